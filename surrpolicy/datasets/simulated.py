"""A simulated job-training experiment."""

import numpy as np
import pandas as pd

from surrpolicy.errors import check_count

# How many of Kitagawa and Tetenov's 9,223 JTPA applicants had 7 to 18 years of schooling.
EDUCATION_COUNTS = np.array([34, 616, 642, 984, 1167, 3940, 660, 602, 197, 260, 111, 10])


def job_training(n: int = 10_000, seed: int = 0) -> pd.DataFrame:
    """Simulated data that resemble the National JTPA Study. No row is a real person.

    Two thirds are offered training at random. Its effect on earnings is
    ``2400 - 700 * (edu - 12) - 0.45 * earn``, and the noise is skewed. The effect varies far more
    than in the real study, so that examples have something to find.

    Returns
    -------
    DataFrame
        ``y``, later earnings in dollars; ``a``, 1 if offered training; ``edu``, years of schooling;
        and ``earn``, earlier earnings. ``attrs["description"]`` says that it is simulated.

    Examples
    --------
    >>> from surrpolicy import datasets
    >>> list(datasets.job_training().columns)
    ['y', 'a', 'edu', 'earn']
    """
    check_count("n", n, 1, 100_000_000)
    check_count("seed", seed, 0, 2**128)
    rng = np.random.default_rng(seed)
    edu = rng.choice(np.arange(7, 19), n, p=EDUCATION_COUNTS / EDUCATION_COUNTS.sum())
    earn = (rng.random(n) < 0.72) * np.round(24_000 * rng.beta(1, 4.4, n))
    a = (rng.random(n) < 2 / 3).astype(np.int64)
    effect = 2400 - 700 * (edu - 12) - 0.45 * earn
    expected = 12_500 + 900 * (edu - 12) + 0.9 * earn + a * effect
    frame = pd.DataFrame(
        {"y": np.round(expected * rng.gamma(1.6, 1 / 1.6, n)), "a": a, "edu": edu, "earn": earn}
    )
    frame.attrs["description"] = "Simulated data that resemble the National JTPA Study."
    return frame
