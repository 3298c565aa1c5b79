"""How often summary's 95% intervals hold the true coefficients, by simulation."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from simdlearn import LogisticRegression

TRUTH = np.array([0, 0.5, 0])
N_TRIALS = 1500


def designs(rng: np.random.Generator) -> Iterator[tuple[str, tuple, dict]]:
    """Each one's name, the arguments of `fit`, and the options that describe it to `summary`."""
    X = rng.normal(size=(1000, 2))
    y = X[:, 0] / 2 + rng.logistic(size=1000) > 0
    yield "1,000 independent rows, HC1", (X, y), {"cov_type": "HC1"}

    chance = np.where((X[:, 1] > 0) == y, 0.2, 1)
    kept = rng.random(1000) < chance
    yield "Sampling weights", (X[kept], y[kept], 1 / chance[kept]), {"weight_type": "sampling"}

    ones = rng.binomial(20, expit(X[:30, 0] / 2))
    yield "Counts", (np.tile(X[:30], (2, 1)), np.arange(60) < 30, np.r_[ones, 20 - ones]), {}

    for n_groups in 100, 20:
        groups = np.arange(10 * n_groups) % n_groups
        X = rng.normal(size=(n_groups, 2))[groups] + rng.normal(size=(len(groups), 2))
        shared, own = rng.logistic(size=n_groups)[groups], rng.logistic(size=len(X))
        y = X[:, 0] / 2 + np.where(rng.random(len(X)) < 0.7, shared, own) > 0
        yield f"{n_groups} clusters of ten", (X, y), {"groups": groups}


hits = defaultdict(list)
for seed in range(N_TRIALS):
    for name, data, options in designs(np.random.default_rng(seed)):
        model = LogisticRegression(C=np.inf).fit(*data)
        intervals = [model.summary(*data, **given).conf_int.T for given in (options, {})]
        hits[name].append([(low < TRUTH) & (high > TRUTH) for low, high in intervals])
print("| Design | Coverage | With the default arguments |\n|---|--:|--:|")
for name, found in hits.items():
    print(f"| {name} | " + " | ".join(f"{x:.1%}" for x in np.mean(found, axis=(0, 2))) + " |")
