from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba, to_rgba_array
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

from simdlearn import PCA, TSNE, LogisticRegression, plot
from simdlearn.plot._colors import MISSING_COLOR, PALETTE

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


def test_many_points_become_pixels_in_the_right_places():
    Y = np.random.default_rng(0).random((200_000, 2)) * [4, 1]
    ax = plot.embedding(Y, (Y[:, 0] > 2) & (Y[:, 1] > 0.5))
    (image,) = ax.images
    assert not ax.collections
    np.testing.assert_allclose(image.get_extent(), [-0.12, 4.12, -0.03, 1.03], atol=1e-3)
    rows, columns = np.nonzero((image.get_array()[..., :3] == legend_of(ax)["True"][:3]).all(-1))
    assert image.origin == "lower"
    assert min(rows.min(), columns.min()) == len(image.get_array()) // 2


def test_twenty_classes_are_tagged_where_they_lie():
    codes = np.arange(400) % 20
    ax = plot.embedding(np.c_[codes, codes % 3], [f"class {code:02}" for code in codes])
    assert {t.get_text(): t.get_position() for t in ax.texts}["8"] == (7, 1)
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
    ax = plot.loss_curve(models[0])
    assert plot.loss_curve(models[1], ax=ax, label=AWKWARD[0]) is ax
    render(ax)
    assert [list(line.get_ydata()) for line in ax.lines] == [list(m.loss_curve_) for m in models]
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
        (lambda: plot.compare(X, ax=plt.gca()), ValueError, "must hold 3 Axes"),
        (lambda: plot.explained_variance(PCA()), NotFittedError, "not fitted"),
        (lambda: plot.loss_curve(LogisticRegression()), NotFittedError, "not fitted"),
    ],
)
def test_bad_input_is_named(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
