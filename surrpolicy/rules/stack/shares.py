"""What share each estimate gets, from its predictions of gains that it did not learn from."""

import numpy as np
from scipy.special import softmax

from surrpolicy.core.rows import Array, Block, by_unit
from surrpolicy.rules.stack.members import SAY
from surrpolicy.scores.scores import gain

# Shares cost about as much error as the sieve has on smooth effects, so a rival must earn its own.
_STANDARD_ERRORS = 2.0


def by_likelihood(block: Block, predictions: Array) -> Array:
    """Shares for the columns, as if the gains were normal about one of them."""
    say, errors = block[SAY], gain(block)[:, None] - predictions
    losses = say @ errors**2
    pulls = by_unit(block, say * errors[:, losses.argmin()])
    variance = max(pulls @ pulls / say.sum(), np.finfo(float).tiny ** 0.5)
    return softmax((losses.min() - losses) / (2 * variance))


def by_least_squares(block: Block, predictions: Array) -> Array:
    """The best mixture of the first column and of those that clearly explain some of its errors."""
    from scipy.optimize import nnls

    say, errors = block[SAY], gain(block)[:, None] - predictions
    pulls = by_unit(block, (say * errors[:, 0])[:, None] * (predictions - predictions[:, :1]))
    admitted = pulls.sum(axis=0) > _STANDARD_ERRORS * np.linalg.norm(pulls, axis=0)
    shares = np.zeros(len(admitted))
    if not admitted.any():
        shares[0] = 1
        return shares
    admitted[0] = True
    matrix = np.sqrt(say)[:, None] * errors[:, admitted]
    matrix = np.vstack([np.linalg.qr(matrix / np.linalg.norm(matrix), "r"), admitted[admitted]])
    # With a last row of ones, the solution is in proportion to the best one that sums to 1.
    shares[admitted] = nnls(matrix, np.arange(len(matrix)) == len(matrix) - 1)[0]
    return shares / shares.sum()
