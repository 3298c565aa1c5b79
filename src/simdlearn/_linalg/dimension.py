"""How many components to keep."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

# Where no variance is left out, the noise is taken as this share of the smallest one kept.
NEGLIGIBLE_VARIANCE = 1e-15


class Wanted(NamedTuple):
    """The leading `limit` eigenvalues, or fewer if their sum passes `total` sooner."""

    limit: int
    total: float = np.inf

    def among(self, values: np.ndarray) -> int:
        """The number wanted, given descending values; more than there are if they fall short."""
        if self.total == np.inf:
            return self.limit
        return min(int(np.cumsum(values).searchsorted(self.total, side="right")) + 1, self.limit)


def most_probable_rank(variances: np.ndarray, n_samples: int) -> int:
    """The rank k of greatest evidence under probabilistic PCA, by Minka's Laplace approximation.

    The Hessian's log-determinant sums over pairs i < j with i < k. Running sums give every k in
    O(d^2) time.
    """
    d = len(variances)
    if d == 1 or not variances[0] > 0:
        return min(d - 1, 1)
    values = variances / variances[0]
    values[values < 1e-280] = 0  # whose inverses would overflow
    ranks = np.arange(1, min(d - 1, int(np.count_nonzero(values))) + 1)
    rest = np.cumsum(values[::-1])[::-1][ranks]
    noise = np.where(rest > 0, rest / (d - ranks), NEGLIGIBLE_VARIANCE * values[ranks - 1])
    inverses = 1 / values[: len(ranks)]

    def log_gaps(larger: float, smaller: np.ndarray) -> float:  # ties are as close as rounding
        return np.log(np.maximum(larger - smaller, larger * np.finfo(float).eps ** 2)).sum()

    kept_pairs = np.cumsum(
        [
            log_gaps(values[i], values[i + 1 :]) + log_gaps(inverses[i], inverses[:i])
            for i in ranks - 1
        ]
    )
    noise_pairs = (d - ranks) * np.array([log_gaps(1 / noise[k - 1], inverses[:k]) for k in ranks])
    n_angles = d * ranks - ranks * (ranks + 1) / 2
    halves = (d - ranks + 1) / 2
    log_prior = np.cumsum(gammaln(halves) - halves * np.log(np.pi) - np.log(2))
    log_likelihood = -n_samples / 2 * (np.cumsum(-np.log(inverses)) + (d - ranks) * np.log(noise))
    log_volume = (n_angles + ranks) / 2 * np.log(2 * np.pi / n_samples) - (
        kept_pairs + noise_pairs
    ) / 2
    return int(ranks[np.argmax(log_prior + log_likelihood + log_volume)])
