"""Seeded tables as people have them, on which all three estimators are judged.

A test that takes the `table_seed` fixture runs on a few of them; `pytest --tables 0:20000` runs
it on many.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

YEAR = 3.15e7


class Table(NamedTuple):
    X: Any  # as a user passes it: float64 or float32, an array or CSR
    values: np.ndarray  # exactly the same numbers, as a float64 array
    causes: np.ndarray  # for each row, the well-scaled factors that the columns were made from
    kinds: tuple[str, ...]

    def labels(self, n_classes, seed=0):
        """Classes that depend on the causes, weakly or strongly, and are often unbalanced."""
        rng = np.random.default_rng(seed)
        n, d = self.causes.shape
        effects = rng.normal(size=(d, n_classes)) * rng.choice([0.5, 1.5, 4]) / d**0.5
        priors = rng.normal(size=n_classes) * rng.choice([0, 1.5])
        y = (self.causes @ effects + priors + rng.gumbel(size=(n, n_classes))).argmax(axis=1)
        y[rng.choice(n, n_classes, replace=False)] = np.arange(n_classes)
        return y


# Each maker turns two standard normal causes into one or more columns.
def measurement(rng, z, other):
    return [z * 10 ** rng.uniform(-3, 3) + rng.choice([0, 1, 1000])]


def money(rng, z, other):
    return [np.round(np.exp(rng.uniform(3, 10) + rng.uniform(1, 2.5) * z), 2)]


def balances(rng, z, other):
    """Before and after a payment: two large, nearly equal columns whose difference matters."""
    [before] = money(rng, other, z)
    return [before, before - np.round(20 * np.exp(z / 2), 2)]


def timestamp(rng, z, other):
    unit = rng.choice([1, 1e3, 1e9])
    stamps = np.round((1.7e9 + rng.choice([3600, YEAR]) * z / 4) * unit)
    return [np.where(rng.random(len(z)) < rng.choice([0, 0, 0.002, 0.1]), 0, stamps)]


def start_and_end(rng, z, other):
    unit, start = rng.choice([1, 1e3]), 1.7e9 + YEAR * other / 4
    present = rng.random(len(z)) >= rng.choice([0, 0.05])
    return [np.round(t * unit) * present for t in (start, start + 600 * np.exp(z / 2))]


def identifier(rng, z, other):
    serial = rng.random() < 0.5
    return [1e6 + np.arange(len(z)) if serial else rng.integers(10**11, 10**12, len(z)) * 1.0]


def sentinel(rng, z, other):
    """One or two columns that share a code for a missing value."""
    code = rng.choice([-999, 9999999, 999999999])
    missing = rng.random(len(z)) < rng.choice([0.005, 0.05, 0.3])
    columns = [np.where(missing, code, np.round(50 + 10 * v)) for v in (z, other)]
    return columns[: rng.integers(1, 3)]


def rare_dummy(rng, z, other):
    return [np.isin(np.arange(len(z)), rng.choice(len(z), rng.integers(1, 4))) * 1.0]


def category(rng, z, other):
    """All the levels, so the columns sum to one."""
    level = np.searchsorted(np.sort(rng.normal(size=rng.integers(1, 6))), z)
    return list(np.eye(level.max() + 1)[level].T)


def count(rng, z, other):
    return [rng.poisson(np.exp(z + rng.uniform(-2, 3))) * 1.0]


def repeated_column(rng, z, other):
    return [z, z * rng.choice([1, 2])]


def constant(rng, z, other):
    return [np.full(len(z), rng.choice([0, 1, 2024.0]))]


MAKERS = [
    *[measurement] * 3,
    *(money, balances, timestamp, start_and_end, identifier, sentinel),
    *(rare_dummy, category, count, repeated_column, constant),
]
# The share of each form, and the ranges of its rows and of its further, ordinary columns.
FORMS = {
    "narrow": (0.45, (30, 2000), (1, 4)),
    "tall": (0.08, (4000, 30_000), (1, 25)),
    "square": (0.12, (150, 1200), (20, 120)),
    "wide": (0.12, (15, 80), (200, 600)),
    "sparse": (0.15, (400, 2500), (60, 200)),
    "sparse wide": (0.08, (60, 200), (1000, 2000)),
}


def make_table(seed, max_rows=None):
    rng = np.random.default_rng([seed, 20])
    form = str(rng.choice(list(FORMS), p=[share for share, *_ in FORMS.values()]))
    n, n_plain = (int(np.exp(rng.uniform(*np.log(ends)))) for ends in FORMS[form][1:])
    n = min(n, max_rows or n)
    makers = [MAKERS[i] for i in rng.integers(len(MAKERS), size=rng.integers(1, 6))]
    causes = rng.normal(size=(n, len(makers) + 2))
    columns = [
        column
        for j, maker in enumerate(makers)
        for column in maker(rng, causes[:, j], rng.normal(size=n))
    ]
    plain = causes[:, -2:] @ rng.normal(size=(2, n_plain)) + rng.normal(size=(n, n_plain))
    if "sparse" in form:
        plain = np.where(plain > np.quantile(plain, 1 - 8 / n_plain), np.ceil(plain / 2), 0)
    values = np.column_stack([*columns, plain])
    values = values[:, rng.permutation(values.shape[1])]

    kinds, order = [form, *(maker.__name__ for maker in makers)], np.arange(n)
    if rng.random() < 0.2:
        kinds.append("duplicate rows")
        order = rng.integers(max(n // rng.choice([2, 5]), 8), size=n)
    if rng.random() < 0.25:
        kinds.append("sorted rows")
        order = order[np.argsort(causes[order, 0], kind="stable")]
    X = values[order]
    if rng.random() < 0.2:
        kinds.append("float32")
        X = X.astype(np.float32)
    stored = sparse.csr_array(X) if "sparse" in form else X
    return Table(stored, X.astype(np.float64), causes[order], tuple(kinds))
