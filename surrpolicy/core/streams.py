"""Seeded randomness."""

import numpy as np


def stream(seed: int, purpose: str) -> np.random.Generator:
    """An independent random stream of a seed for each purpose."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(purpose.encode())))
