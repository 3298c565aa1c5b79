"""Other packages that take scikit-learn's estimators. They come with the `clients` extra."""

import os
from importlib import import_module
from importlib.util import find_spec
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.pipeline import make_pipeline

import simdlearn
from simdlearn._core.progress import record_phases
from simdlearn.manifold import trustworthiness

pytestmark = pytest.mark.filterwarnings("default")  # the clients' own deprecations


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris])
def test_shap_values_add_up_to_the_scores(load):
    shap = pytest.importorskip("shap")
    X, y = load(return_X_y=True)
    model = simdlearn.LogisticRegression().fit(X, y)
    explainer = shap.Explainer(model, X[::10])
    assert isinstance(explainer, shap.LinearExplainer)
    explanation = explainer(X)
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total, model.decision_function(X), atol=1e-8)


def use_scanpy():
    simdlearn.patch_sklearn()
    import scanpy as sc

    X = load_digits().data[:600].astype(np.float32)
    variances = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False)[:20] ** 2 / 599
    for data in (X, sparse.csr_matrix(X)):
        cells = sc.AnnData(data)
        with record_phases() as phases:
            sc.pp.pca(cells, n_comps=20)
            assert phases, "scanpy did not use simdlearn's PCA"
            sc.tl.tsne(cells)
            assert "descent" in phases, "scanpy did not use simdlearn's TSNE"
        assert_allclose(cells.uns["pca"]["variance"], variances, rtol=1e-4)
        assert trustworthiness(X, cells.obsm["X_tsne"]) > 0.98
    sc.pp.neighbors(cells, transformer=simdlearn.KNeighborsTransformer(n_neighbors=15))
    found = [np.sort(row[row > 0])[:14] for row in cells.obsp["distances"].toarray()]
    assert_allclose(found, np.sort(cdist(*[cells.obsm["X_pca"]] * 2))[:, 1:15], rtol=1e-5)
    sc.pp.pca(cells, n_comps=20, zero_center=False)
    lengths = np.linalg.norm(cells.obsm["X_pca"], axis=0)  # scikit-learn's would be rougher
    assert_allclose(lengths, np.linalg.svd(X.astype(float), compute_uv=False)[:20], rtol=1e-5)


@pytest.mark.skipif(not find_spec("scanpy"), reason="scanpy is not installed")
def test_scanpy_runs_on_the_patched_classes(run_alone):
    run_alone(use_scanpy)


def export_to_onnx(patch_first):
    if not patch_first:
        import_module("skl2onnx")
    simdlearn.patch_sklearn()
    import onnxruntime
    from skl2onnx import to_onnx

    X, y = load_iris(return_X_y=True)
    X = X.astype(np.float32)
    reducers = [simdlearn.PCA(3, whiten=True), simdlearn.IncrementalPCA(3)]
    classifiers = [
        simdlearn.LogisticRegression(solver="newton-cholesky"),
        simdlearn.LogisticRegressionCV(),
    ]
    for reducer, classifier, labels in product(reducers, classifiers, [y, y % 2]):
        ours = make_pipeline(reducer, classifier).fit(X, labels)
        for model in ours, simdlearn.to_sklearn(ours):
            exported = to_onnx(model, X, options={"zipmap": False}).SerializeToString()
            session = onnxruntime.InferenceSession(exported, providers=["CPUExecutionProvider"])
            assert_allclose(session.run(None, {"X": X})[1], ours.predict_proba(X), atol=1e-4)


@pytest.mark.skipif(not find_spec("skl2onnx"), reason="skl2onnx is not installed")
@pytest.mark.parametrize("patch_first", [True, False])
def test_skl2onnx_exports_both_libraries_models_under_the_patch(run_alone, patch_first):
    run_alone(export_to_onnx, patch_first)


def save_with_mlflow(folder):
    os.chdir(folder)
    simdlearn.patch_sklearn()
    import mlflow.sklearn
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LogisticRegression

    X, y = load_iris(return_X_y=True)
    model = make_pipeline(PCA(3), LogisticRegression()).fit(X, y)
    with pytest.raises(Exception, match="(?s)untrusted.*simdlearn"):  # the check is still theirs
        mlflow.sklearn.save_model(model, "refused", pip_requirements=[])
    mlflow.sklearn.save_model(simdlearn.to_sklearn(model), "saved", pip_requirements=[])
    loaded = mlflow.sklearn.load_model("saved")
    assert type(loaded[1]) is LogisticRegression._original
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.skipif(not find_spec("mlflow"), reason="mlflow is not installed")
def test_mlflow_saves_a_converted_model_under_the_patch(run_alone, tmp_path):
    run_alone(save_with_mlflow, str(tmp_path))
