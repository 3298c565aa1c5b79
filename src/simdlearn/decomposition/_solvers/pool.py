"""A stream's scatter kept as a Gram matrix, for as long as rounding hides no direction in it.

More rows only add to each direction's sum of squares. So one factorisation vouches for many later
batches, each of which costs no more than its own Gram matrix.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ..._matrix.scatter import Scatter
from .factor import FACTOR_TOLERANCE


class Pool(NamedTuple):
    scatter: Scatter
    # For each column, a lower bound on the length of what the others leave unexplained of it.
    remainders: np.ndarray

    def is_resolved(self) -> bool:
        """Whether the sum of squares in every direction is right to `FACTOR_TOLERANCE`."""
        errors = np.sqrt(self.scatter.noise) / self.scatter.scale
        with np.errstate(all="ignore"):
            doubts = (errors / self.remainders)[errors > 0] ** 2
        return bool(doubts.sum() <= FACTOR_TOLERANCE)


def pooled(scatter: Scatter, earlier: Pool | None) -> Pool | None:
    """The pool of a scatter that includes the `earlier` one's rows. None if it needs a factor."""
    if earlier and (pool := Pool(scatter, earlier.remainders)).is_resolved():
        return pool
    units = np.sqrt(np.where(scatter.noise > 0, scatter.noise, 1))
    G = scatter.matrix / units
    G /= units[:, None]
    constant = np.flatnonzero(scatter.noise == 0)
    G[constant, constant] = 1
    root, failed = lapack.dpotrf(G.T, overwrite_a=1)
    if failed:
        return None
    inverse = lapack.dtrtri(root, overwrite_c=1)[0]
    lengths = np.sqrt(scatter.noise / np.einsum("ij,ij->i", inverse, inverse))
    pool = Pool(scatter, lengths / scatter.scale)
    return pool if pool.is_resolved() else None
