import numpy as np
import pytest

from simdlearn._linalg.triangles import Triangles


@pytest.mark.parametrize("size", [1, 7, 130])
@pytest.mark.parametrize("unit", [1, 1e-100, 1e100])
def test_solves_at_any_scale(rng, size, unit):
    rows = rng.normal(size=(3, 4 * size, size))
    blocks, vectors = rows.swapaxes(1, 2) @ rows, rng.normal(size=(2, 3, size))
    scales = np.geomspace(1e-30, 1e30, size)
    found = Triangles(np.tril(blocks * scales * scales[:, None])).solve(vectors * scales * unit)
    expected = np.linalg.solve(blocks, vectors[..., None])[..., 0]
    np.testing.assert_allclose(found * scales / unit, expected, atol=1e-5 * abs(expected).max())


def test_a_block_that_is_not_positive_keeps_its_diagonal():
    blocks = np.array([[[4.0, 0], [9, 2]], [[4, 0], [0, 0]], [[4, 0], [np.nan, np.inf]]])
    found = Triangles(blocks).solve(np.ones((1, 3, 2)))
    np.testing.assert_allclose(found[0], [[0.25, 0.5], [0.25, 0], [0.25, 0]], rtol=1e-6)
