"""Fixtures for the whole test suite."""

import os
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real studies: ``SURRPOLICY_DATA``, or the one beside the repository."""
    beside = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("SURRPOLICY_DATA", beside))
    if not folder.is_dir():
        reason = f"the real data sets are not in {folder}"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)
    return folder
