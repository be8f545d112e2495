"""Example data: a simulated experiment, and the real one that it imitates."""

from surrpolicy.datasets.jtpa import load_jtpa
from surrpolicy.datasets.simulated import job_training

__all__ = ["job_training", "load_jtpa"]
