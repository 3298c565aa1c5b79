import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from simdlearn.manifold._forces.choice import DenseForces, SparseForces
from simdlearn.manifold._forces.mesh import MeshRepulsion
from simdlearn.manifold._forces.pairs import Layout
from simdlearn.manifold._forces.quadtree import QuadTree


def random_forces(kind, n, rng):
    k = min(n - 1, 19)
    labels = np.argsort(rng.random((n, n)) + np.eye(n))[:, :k].astype(np.int32)
    p = rng.dirichlet(np.ones(k), n).astype(np.float32)
    if kind == "tree":
        return SparseForces(labels, p, "barnes_hut", 0)
    square = np.zeros((n, n), dtype=np.float32)
    np.put_along_axis(square, labels, p, axis=1)
    return DenseForces(square)


def clustered_map(n, dims, span):
    rng = np.random.default_rng(0)
    Y = rng.uniform(-1, 1, (12, dims))[rng.integers(12, size=n)] + rng.normal(0, 0.1, (n, dims))
    return (Y * span / 2).astype(np.float32)


def relative_error(layout, expected):
    return np.linalg.norm(layout.repulsion[:, : layout.dims] - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("dof", [0.5, 1, 2, 7])
@pytest.mark.parametrize(
    ("kind", "dims"), [(kind, d) for kind in ("dense", "tree") for d in (1, 2, 3)] + [("dense", 6)]
)
def test_gradient_matches_finite_differences(isa, oracle, kind, dims, dof):
    rng = np.random.default_rng(0)
    forces, Y = random_forces(kind, 37, rng), rng.normal(0, 2, (37, dims))
    layout = Layout(Y, dof)
    P = sparse.csr_array(forces.matrix()).toarray().astype(float)
    P /= P.sum()
    forces.start(layout)
    pull, push = forces.update()
    gradient = (pull * layout.attraction - push * layout.repulsion)[:, :dims]
    steps = 1e-6 * np.eye(Y.size).reshape(-1, *Y.shape)
    expected = [(oracle.kl(P, Y + h, dof) - oracle.kl(P, Y - h, dof)) / 2e-6 for h in steps]
    tolerance = 1e-5 if kind == "dense" else 1e-3  # the tree's reciprocals have 12 bits
    np.testing.assert_allclose(gradient.ravel(), expected, atol=tolerance * np.abs(expected).max())
    assert forces.kl_divergence() == pytest.approx(oracle.kl(P, Y, dof), rel=tolerance)


@pytest.mark.parametrize(("span", "reused"), [(1, True), (100, False)])
def test_only_strong_edges_are_fresh_at_every_step_of_a_crowded_map(isa, span, reused):
    rng = np.random.default_rng(0)
    forces, layout = random_forces("tree", 70, rng), Layout(clustered_map(70, 2, span), 1)
    P = forces.matrix().toarray()
    forces.start(layout)
    seen = []
    for _ in range(3):
        forces.update()
        offsets = layout.points[:, None] - layout.points
        pulls = P[..., None] * offsets / (1 + (offsets**2).sum(axis=2, keepdims=True))
        seen.append((pulls, layout.attraction.copy(), layout.repulsion.copy()))
        layout.points[:] *= 1.1
    strong = (0.99 * P.sum(axis=1) / (P > 0).sum(axis=1))[:, None] <= P
    second = np.where(strong[..., None] | (not reused), seen[1][0], seen[0][0])
    np.testing.assert_allclose(seen[1][1], second.sum(axis=1), atol=1e-3)
    np.testing.assert_allclose(seen[2][1], seen[2][0].sum(axis=1), atol=1e-3)
    assert np.array_equal(seen[0][2], seen[1][2]) == reused


@given(n=st.integers(20, 130) | st.integers(1000, 1200), dims=st.integers(1, 3))
def test_tree_at_angle_zero_is_brute_force(isa, oracle, n, dims):
    Y, dof = clustered_map(n, dims, 10), max(dims - 1, 1)
    layout = Layout(Y, dof)
    Z = QuadTree(layout, 0).repel()
    expected, expected_Z = oracle.repulsion(Y, dof)
    assert relative_error(layout, expected) < 1e-3
    assert pytest.approx(expected_Z, rel=1e-3) == Z


@pytest.mark.parametrize("span", [1e-3, 3, 100])
@pytest.mark.parametrize(("dims", "dof"), [(1, 1), (2, 1), (2, 0.5), (2, 20), (3, 2)])
def test_tree_follows_moving_points(oracle, span, dims, dof):
    layout = Layout(clustered_map(1500, dims, span), dof)
    tree = QuadTree(layout, 0.5)
    tree.repel()
    layout.points[:, :dims] += np.random.default_rng(1).normal(0, span / 50, (1500, dims))
    Z = tree.repel()
    expected, expected_Z = oracle.repulsion(layout.points[:, :dims], dof)
    assert relative_error(layout, expected) < 0.015
    assert pytest.approx(expected_Z, rel=0.005) == Z


def test_tree_with_coincident_and_stray_points(oracle):
    Y = clustered_map(1000, 2, 20)
    Y[:400], Y[-20:, 0] = Y[0], 4.0 ** np.arange(20)
    layout = Layout(Y, 1)
    QuadTree(layout, 0.5).repel()
    assert relative_error(layout, oracle.repulsion(Y, 1)[0]) < 0.01


@pytest.mark.parametrize("span", [1e3, 1e4, 1e6, 1e9])
@pytest.mark.parametrize(("dims", "dof"), [(1, 1), (2, 1), (2, 0.5), (3, 2)])
def test_tree_sums_the_faint_weights_of_a_scattered_map(isa, oracle, span, dims, dof):
    Y = clustered_map(400, dims, span)
    Z = QuadTree(Layout(Y, dof), 0.3).repel()
    assert pytest.approx(oracle.weights(Y, dof).sum(), rel=0.01, abs=0) == Z


@pytest.mark.parametrize("span", [3, 20, 60])
@pytest.mark.parametrize("dof", [0.5, 1, 5])
def test_mesh_is_near_brute_force(isa, oracle, span, dof):
    Y = clustered_map(1500, 2, span) * np.float32([1, 0.6])
    layout = Layout(Y, dof)
    mesh = MeshRepulsion(layout, 1e6)
    Z = mesh.repel(mesh.fitting_grid())
    expected, expected_Z = oracle.repulsion(Y, dof)
    assert relative_error(layout, expected) < 0.02
    assert pytest.approx(expected_Z, rel=1e-3) == Z


@pytest.mark.parametrize("span", [1e-3, 1e6])
def test_mesh_declines_tiny_and_huge_maps(span):
    assert MeshRepulsion(Layout(clustered_map(100, 2, span), 1), 1e6).fitting_grid() is None
