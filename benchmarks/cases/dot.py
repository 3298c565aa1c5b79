"""Dot products against a Python loop and NumPy."""

from functools import partial

import numpy as np
from harness import OURS, Race
from limits import Work

import simdlearn


def python_dot(a: list[float], b: list[float]) -> float:
    total = 0.0
    for x, y in zip(a, b, strict=True):
        total += x * y
    return total


def race(shape: tuple[int, ...], dtype: str = "float64", order: str = "C") -> Race:
    rng = np.random.default_rng(0)
    a, b = rng.random(shape).astype(dtype, order=order), rng.random(shape[-1]).astype(dtype)
    exact = (a.astype(np.longdouble) * b).sum(axis=-1)
    contestants = {"NumPy": partial(np.dot, a, b), OURS: partial(simdlearn.dot, a, b)}
    if a.ndim == 1 and a.size <= 10**6:
        contestants = {"Python loop": partial(python_dot, a.tolist(), b.tolist()), **contestants}
    return Race(
        contestants,
        lambda result: {"error": float(np.max(np.abs(result / exact - 1)))},
        work=lambda result: Work((a, b, result)),
    )


QUICK = {f"dot {n:,}": partial(race, (n,)) for n in (100, 1_000_000)}
FULL = {f"dot {n:,}": partial(race, (n,)) for n in (10, 1000, 100_000, 10_000_000)}
SWEEP = {
    f"dot {' x '.join(f'{n:,}' for n in shape)} {dtype} {order}": partial(race, shape, dtype, order)
    for shape in [(7,), (777,), (54_321,), (3_000_001,), (9, 13), (100_003, 21), (1501, 1501)]
    for dtype in ("float32", "float64")
    for order in "CF"[: len(shape)]
}
