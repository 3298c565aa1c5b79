import re
from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_rgba, to_rgba_array
from scipy import sparse
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import pdist
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from simdlearn import PCA, TSNE, LogisticRegression, plot
from simdlearn.plot import _maps
from simdlearn.plot._colors import MISSING_COLOR, PALETTE, color_by, oklab

pytestmark = pytest.mark.usefixtures("figures")

X, y = load_iris(return_X_y=True)
# Mathtext would refuse the first, rewrite the second, and a legend would drop the third.
AWKWARD = ["$5_a_b$", "$5_a and $6", "_private"]


def render(ax):
    ax.figure.savefig(BytesIO(), format="raw")


def drawn(ax):
    """The markers' colours, by position."""
    markers = ax.collections[0]
    places, colors = markers.get_offsets().tolist(), markers.get_facecolors().tolist()
    return dict(zip(map(tuple, places), map(tuple, colors), strict=True))


def legend_of(ax):
    legend = ax.get_legend()
    pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): to_rgba(handle.get_color()) for text, handle in pairs}


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ([10, 2, 10], ["10", "2", "10"]),
        ([1.0, np.nan, 0.0], ["1", "no label", "0"]),
        ([True, False, True], ["True", "False", "True"]),
        (AWKWARD, AWKWARD),
        (["b", None, 3], ["b", "no label", "3"]),
        (pd.Series(["b", pd.NA, "nan"], dtype="string"), ["b", "no label", "nan"]),
        (pd.Series([0.5, 0.25, 0.5], dtype="category"), ["0.5", "0.25", "0.5"]),
    ],
)
def test_each_point_has_the_colour_of_its_legend_entry(labels, names):
    ax = plot.embedding([[0, 0], [1, 1], [2, 4]], labels)
    render(ax)
    legend = legend_of(ax)
    assert len(set(legend.values())) == len(set(names))
    assert drawn(ax) == {(i, i * i): legend[name] for i, name in enumerate(names)}


def test_a_quantity_gets_a_colour_bar():
    ax = plot.embedding([[0, 0], [1, 1], [2, 2]], pd.Series([-0.5, 7, np.nan], name=AWKWARD[0]))
    render(ax)
    _, bar = ax.figure.axes
    assert (bar.get_ylim(), bar.get_ylabel(), ax.get_legend()) == ((-0.5, 7), AWKWARD[0], None)
    viridis = plt.get_cmap("viridis")
    assert drawn(ax) == {(0, 0): viridis(0), (1, 1): viridis(255), (2, 2): to_rgba(MISSING_COLOR)}


def pixels(ax, dpi):
    """The Axes' inside, as RGB from 0 to 1, from the bottom row up."""
    ax.figure.set_dpi(dpi)
    ax.figure.canvas.draw()
    left, bottom, right, top = ax.bbox.extents.astype(int)
    image = np.asarray(ax.figure.canvas.buffer_rgba())[::-1, :, :3] / 255
    return image[bottom + 4 : top - 4, left + 4 : right - 4]


@pytest.mark.parametrize(("dpi", "s", "alpha"), [(100, 2, 1), (200, 1, 0.5), (200, 30, 0.3)])
def test_painted_dots_look_like_matplotlib_s_markers(dpi, s, alpha, rng, monkeypatch):
    Y = rng.normal(size=(1500, 2)) * [3, 1]
    pictures = []
    for most in 10**6, 0:
        monkeypatch.setattr(_maps, "MAX_MARKERS", most)
        _, ax = plt.subplots(figsize=(3, 2))
        plot.embedding(Y, Y[:, 0] > Y[:, 1] + 1, s=s, alpha=alpha, ax=ax, legend=False)
        whole = pixels(ax, dpi)
        ax.set(aspect="auto", xlim=(4, 0), ylim=(-1, 1))  # zoomed and mirrored
        pictures.append(1 - np.array([whole, pixels(ax, dpi)]))
    assert not ax.collections
    for markers, dots in zip(*pictures, strict=True):
        assert dots.sum() == pytest.approx(markers.sum(), rel=0.1)
        blurred = [gaussian_filter(ink, (1, 1, 0)).ravel() for ink in (markers, dots)]
        assert np.corrcoef(blurred)[0, 1] > 0.95


def test_a_vector_file_holds_an_image_of_the_resolution_asked_for(rng):
    ax = plot.embedding(rng.random((60_000, 2)))
    ax.figure.savefig(file := BytesIO(), format="pdf", dpi=150)
    width = int(re.search(rb"/Width (\d+)", file.getvalue())[1])
    assert width == pytest.approx(150 * 7 * ax.get_position().width, abs=3)


@pytest.mark.parametrize("rest", ["common", None, 0.0])
def test_rare_points_stay_visible(rest, rng):
    Y = rng.random((70_000, 2))
    labels = [rest] * (len(Y) - 40) + [2.5 if rest == 0 else "rare"] * 40
    ax = plot.embedding(Y, labels)
    color = plt.get_cmap("viridis")(255) if rest == 0 else legend_of(ax)["rare"]
    image = pixels(ax, 100)
    x, y = (ax.transData.transform(Y[-40:]) - ax.bbox.p0.astype(int) - 4).astype(int).T
    assert (abs(image[y, x] - color[:3]).max(axis=1) < 0.02).sum() >= 38


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        (["10", "2", "-1", "0"], ["-1", "0", "2", "10"]),
        (["c10", "c2", "b", "c2"], ["b", "c2", "c10"]),
        (pd.Categorical(["10", "2", "1", "0"]), ["0", "1", "2", "10"]),
        (pd.Categorical(list("abca"), list("cab")), ["c", "a", "b"]),
        (pd.Categorical(["10", "2", "2", "2"], ordered=True), ["10", "2"]),
        (pl.Series(list("abca"), dtype=pl.Enum(list("cxab"))), ["c", "a", "b"]),
        (np.array([2, 1, 1, "NaT"], "M8[D]").astype("M8[ns]"), ["1970-01-02", "1970-01-03"]),
    ],
)
def test_the_order_of_classes(labels, order):
    names = legend_of(plot.embedding(X[:4], labels))
    assert [name.split()[0] for name in names if name != "no label"] == order


@pytest.mark.parametrize("n_classes", [4, 30])
def test_ordered_categories_have_the_same_colours_in_a_subset(n_classes):
    stages = pd.Series(pd.Categorical(np.arange(150) % n_classes, ordered=True))
    late = (stages > 1).to_numpy()
    whole, part = (
        legend_of(plot.embedding(X, stages)),
        legend_of(plot.embedding(X[late], stages[late])),
    )
    assert list(part.items()) == list(whole.items())[2:]


def clusters(n_clusters, rng):
    """Touching clusters on a grid, of falling sizes."""
    numbers = np.repeat(np.arange(n_clusters), np.geomspace(300, 12, n_clusters).astype(int))
    centres = np.c_[np.divmod(rng.permutation(n_clusters), 7)]
    return centres[numbers] + rng.normal(0, 0.2, (len(numbers), 2)), numbers, centres


def test_counts_are_a_quantity_and_cluster_numbers_are_classes(rng):
    Y, numbers, _ = clusters(45, rng)
    for labels, kind, is_quantity in [
        (numbers, "auto", False),
        (np.minimum(numbers, 2.0) * (numbers % 9 < 2), "auto", False),
        (rng.integers(0, 6, len(Y)), "auto", False),  # batches
        (rng.poisson(0.1 + 2 * (numbers == 3)), "auto", True),
        (rng.poisson(0.05, len(Y)), "auto", True),
        (rng.integers(18, 90, len(Y)), "auto", True),  # ages
        (numbers, "quantity", True),
        (pd.Categorical(numbers), "quantity", True),
        (numbers / 2, "classes", False),
    ]:
        assert (color_by(labels, Y, kind).scale is not None) == is_quantity


def test_a_long_tail_does_not_take_the_scale():
    counts = np.r_[np.zeros(2000), np.arange(300) % 5 + 1, 90]
    scale = color_by(counts, np.zeros((len(counts), 2)), "quantity")
    assert (scale.scale.get_clim(), scale.cut) == ((0, 5), "max")


def test_forty_classes_leave_room_for_the_map_and_differ_from_their_neighbours(rng):
    Y, numbers, centres = clusters(40, rng)
    ax = plot.embedding(Y, [f"memory T cells, subtype {number}" for number in numbers])
    render(ax)
    assert ax.get_position().width > 0.65
    assert ax.get_legend().get_window_extent().height < ax.figure.bbox.height
    differences = pdist(oklab(np.array(list(legend_of(ax).values()))))
    assert differences.min() > 0.05 and differences[pdist(centres) < 1.1].min() > 0.15


@pytest.mark.parametrize(
    ("palette", "colors"),
    [
        (["red", "blue"], ["red", "blue", "red"]),
        ({2: "red", 1: "blue", 0: "green", 7: "black"}, ["green", "blue", "red"]),
        ("tab10", ["tab:blue", "tab:orange", "tab:green"]),
        ("gray", ["black", "#808080", "white"]),
    ],
)
def test_palette_size_and_opacity(palette, colors):
    ax = plot.embedding(X[::50], y[::50], palette=palette, s=5, alpha=0.25)
    assert list(legend_of(ax).values()) == list(map(to_rgba, colors))
    assert [drawn(ax)[tuple(row[:2])] for row in X[::50]] == [to_rgba(c, 0.25) for c in colors]
    assert ax.collections[0].get_sizes().tolist() == [5]


def test_cmap():
    ax = plot.embedding([[0, 0], [1, 1]], [0, 1], cmap="gray")
    assert drawn(ax) == {(0, 0): to_rgba("black"), (1, 1): to_rgba("white")}


def test_twenty_classes_are_tagged_where_they_lie():
    codes = np.arange(400) % 20
    ax = plot.embedding(np.c_[codes, codes % 3], [f"class {code:02}" for code in codes])
    assert {t.get_text(): t.xy for t in ax.texts}["8"] == (7, 1)
    assert "8  class 07" in legend_of(ax)
    assert len(set(legend_of(ax).values())) == 20


@pytest.mark.parametrize(
    "vision",
    [  # normal, then protanopia, deuteranopia and tritanopia as Machado et al. (2009) model them
        np.eye(3),
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
        [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
    ],
)
def test_colours_stay_apart_for_colour_blind_readers(vision):
    to_cones = [[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]]
    to_oklab = [[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]]
    rgb = to_rgba_array(PALETTE)[:, :3].T
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    seen = (to_oklab @ np.cbrt(to_cones @ (vision @ linear).clip(0, 1))).T
    assert pdist(seen).min() > 0.06  # about three just-noticeable differences


@pytest.mark.parametrize("wrap", [np.asarray, sparse.coo_array, pd.DataFrame])
def test_compare_draws_features_scores_and_map_on_the_given_axes(wrap):
    _, axes = plt.subplots(1, 3)
    assert plot.compare(wrap(X), y, features=(3, 1), ax=axes) is axes
    assert set(drawn(axes[0])) == set(map(tuple, X[:, [3, 1]]))
    scores = np.sort(axes[1].collections[0].get_offsets(), axis=0)
    np.testing.assert_allclose(scores, np.sort(PCA(2).fit_transform(X), axis=0), atol=1e-9)
    assert "92.5%" in axes[1].get_xlabel()
    assert len(axes[2].collections[0].get_offsets()) == len(X)


def test_compare_takes_named_columns_of_few_rows():
    axes = plot.compare(pd.DataFrame(X[::10, :3], columns=AWKWARD), features=(AWKWARD[2], 0))
    render(axes[0])
    assert (axes[0].get_xlabel(), axes[0].get_ylabel()) == (AWKWARD[2], AWKWARD[0])


def test_the_sweep_draws_each_perplexity_s_map():
    axes = plot.perplexity_sweep(X, y, [5, 40], metric="cosine")
    for ax, model in zip(axes, TSNE(metric="cosine").sweep(X, [5, 40]), strict=True):
        assert ax.get_title() == f"perplexity {model.perplexity}"
        assert set(drawn(ax)) == set(map(tuple, model.embedding_.tolist()))


def test_explained_variance():
    pca = PCA().fit(X)
    ax = plot.explained_variance(pca)
    assert [bar.get_height() for bar in ax.patches] == list(pca.explained_variance_ratio_)
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(1)


def test_loss_curves_share_axes():
    models = [LogisticRegression(C=C).fit(X, y) for C in (1, 100)]
    ax = plot.loss_curve(models[0], label=AWKWARD[2])
    assert plot.loss_curve(models[1], ax=ax, label=AWKWARD[0]) is ax
    render(ax)
    assert [list(line.get_ydata()) for line in ax.lines] == [list(m.loss_curve_) for m in models]
    assert list(legend_of(ax)) == [AWKWARD[2], AWKWARD[0]]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


def test_coefficients_have_their_names_and_intervals():
    frame = pd.DataFrame(X[50:, :3], columns=AWKWARD)
    summary = LogisticRegression().fit(frame, y[50:]).summary(frame, y[50:])
    ax = plot.coefficients(summary)
    render(ax)
    assert [label.get_text() for label in ax.get_yticklabels()][1:] == AWKWARD
    intervals = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_array_equal(intervals, summary.conf_int)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.embedding(X, y[1:]), ValueError, "labels must have the shape"),
        (lambda: plot.embedding(X[:, :1]), ValueError, "minimum of 2"),
        (lambda: plot.embedding(X * np.nan), ValueError, "NaN"),
        (lambda: plot.embedding(X, y, kind="class"), ValueError, "kind must be"),
        (lambda: plot.embedding(X, y, cmap="gray", kind="classes"), ValueError, "cmap is for"),
        (lambda: plot.embedding(X, y.astype(str), cmap="gray"), ValueError, "take a palette"),
        (lambda: plot.embedding(X, y, palette={0: "red"}), ValueError, r"no colour for \[1, 2\]"),
        (lambda: plot.embedding(X, s=y), ValueError, "s must be one"),
        (lambda: plot.embedding(X, alpha=2), ValueError, "alpha must be one"),
        (lambda: plot.compare(X, ax=plt.gca()), ValueError, "must hold 3 Axes"),
        (lambda: plot.explained_variance(PCA()), NotFittedError, "not fitted"),
        (lambda: plot.loss_curve(LogisticRegression()), NotFittedError, "not fitted"),
    ],
)
def test_bad_input_is_named(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
