"""What share each estimate gets, from its predictions of gains that it did not learn from."""

from typing import Any

import numpy as np

from surrpolicy.core.rows import Array, Block, by_unit
from surrpolicy.rules.stack.members import SAY
from surrpolicy.scores.scores import gain

# Shares cost about as much error as the sieve has on smooth effects, so a rival must earn its own.
_STANDARD_ERRORS = 3.0
_UNCLIPPED = 0.995


def by_likelihood(block: Block, predictions: Array) -> Array:
    """Shares for the columns, as if the gains were normal about one of them."""
    from scipy.special import softmax

    say, errors = block[SAY], gain(block)[:, None] - predictions
    losses = say @ errors**2
    pulls = by_unit(block, say * errors[:, losses.argmin()])
    variance = max(pulls @ pulls / say.sum(), np.finfo(float).tiny ** 0.5)
    return softmax((losses.min() - losses) / (2 * variance))


def by_least_squares(block: Block, predictions: Array) -> Array:
    """The best mixture of the first column and of others, each admitted on clear evidence."""
    say, errors = block[SAY], gain(block)[:, None] - predictions
    admitted = np.arange(predictions.shape[1]) == 0
    shares = admitted.astype(float)
    while True:
        left = (errors @ shares)[:, None]
        pulls = by_unit(block, say[:, None] * left * (left - errors))
        # One wild prediction would swell the spread, and hide all that the other units show.
        limit = np.quantile(np.abs(pulls), _UNCLIPPED, axis=0)
        pulls = pulls.clip(-limit, limit)
        spread = np.linalg.norm(pulls, axis=0)
        evidence = ~admitted * pulls.sum(axis=0) / np.where(spread > 0, spread, np.inf)
        if evidence.max() <= _STANDARD_ERRORS:
            return shares
        admitted[evidence.argmax()] = True
        shares[admitted] = _best_mixture(np.sqrt(say)[:, None] * errors[:, admitted])


def _best_mixture(errors: Array) -> Array:
    """With a last row of ones, nonnegative least squares is in proportion to the best shares."""
    from scipy.optimize import nnls

    root: Any = np.linalg.qr(errors / np.linalg.norm(errors), "r")
    shares = nnls(np.vstack([root, np.ones(root.shape[1])]), np.eye(len(root) + 1)[-1])[0]
    return shares / shares.sum()
