"""The National JTPA Study."""

from os import PathLike

import pandas as pd

from surrpolicy.errors import PolicyError
from surrpolicy.formula.columns import require_column

URL = (
    "https://raw.githubusercontent.com/yqi3/alpha-EWM/da96eaa9f5e4263f8e48c015ae3e9324a2e9a53f"
    "/Replications/6.1_JTPA/KT_JTPA.csv"
)
SHA256 = "f9fec83b8f29cfbb1ca9f52928552793b434a900320e4e819329f227d91d8659"
_COLUMNS = ["earnings", "D", "edu", "prevearn"]


def load_jtpa(path: str | PathLike[str] | None = None) -> pd.DataFrame:
    """The 9,223 adults of the National JTPA Study in Kitagawa and Tetenov (2018, Econometrica).

    The study is that of Bloom et al. (1997, Journal of Human Resources). The copy is from the
    replication files of Fan, Qi and Xu (2025). Credit them when you use it.

    Parameters
    ----------
    path : path, optional
        A local copy. Without it the file is downloaded once, checked against its hash, and kept in
        the user's cache folder.

    Returns
    -------
    DataFrame
        ``earnings`` over 30 months; ``D``, the offer of training, made with probability 2/3;
        ``edu``, years of schooling; and ``prevearn``, earlier earnings.
    """
    frame = pd.read_csv(_download() if path is None else path)
    for name in _COLUMNS:
        require_column(name, frame.columns)
    return frame[_COLUMNS]


def _download() -> str:
    import pooch

    try:
        return pooch.retrieve(URL, f"sha256:{SHA256}", "KT_JTPA.csv", pooch.os_cache("surrpolicy"))
    except (OSError, ValueError) as error:
        raise PolicyError(
            f"The JTPA data could not be fetched from {URL}: {error}\nSave a copy and pass path=."
        ) from error
