"""Heavy jobs with many classes: linear probes of embeddings, and a softmax under an L1 term."""

import json
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import real_data
from cases.logistic import DEFAULT, NEWTON_CG, Data, fit_race, like_scikit_learn, peer
from scipy import sparse


def embeddings(n_rows: int, n_features: int, n_classes: int, kind: str = "float32") -> Data:
    """Class centres in noise, with variances that fall as 1 / rank and a common offset."""
    rng = np.random.default_rng(0)
    noise = partial(rng.standard_normal, dtype=np.float32)
    y = rng.integers(n_classes, size=n_rows)
    X = noise((n_rows, n_features)) + (noise((n_classes, n_features)) / 5)[y]
    X += 0.7 * noise(n_features)
    axes = np.linalg.qr(noise((n_features, n_features)))[0]
    X = X @ (axes / np.sqrt(np.arange(1, n_features + 1, dtype=np.float32))[:, None])
    X /= np.linalg.norm(X, axis=1, keepdims=True) if kind == "unit" else X.std()
    return X.astype(np.float16) if kind == "float16" else X, y


def first_letters() -> Data:
    """GPT-2's vectors of the tokens that start with a letter, and that letter."""
    path = import_module("huggingface_hub").hf_hub_download("openai-community/gpt2", "vocab.json")
    numbers = json.loads(Path(path).read_text("utf-8"))
    letters = np.array(
        [token.lstrip("Ġ")[:1].lower() for token in sorted(numbers, key=numbers.get)]
    )
    letters = letters[np.random.default_rng(0).permutation(len(letters))]  # as the vectors are
    kept = np.isin(letters, list("abcdefghijklmnopqrstuvwxyz"))
    return real_data.token_embeddings("GPT-2", len(letters))[kept], letters[kept]


def unbalanced_table() -> Data:
    """Binary columns and nine classes, of which the rare ones are separable."""
    rng = np.random.default_rng(0)
    y = rng.choice(9, 2000, p=[0.6, 0.2, 0.1, 0.05, 0.03, 0.01, 0.005, 0.003, 0.002])
    chances = 0.02 + 0.1 * (np.arange(200) % 20 == y[:, None])
    return sparse.csr_array(rng.random(chances.shape) < chances, dtype=float), y


class SingleCoefficients(np.ndarray):
    """adelie multiplies the groups' starts by the classes, to penalise a feature's together."""

    def __mul__(self, n_classes: Any) -> np.ndarray:
        return np.asarray(self)


def adelie(X: Any, y: np.ndarray, C: float, l1_ratio: float, tol: float) -> Any:
    library, indicators = import_module("adelie"), (y[:, None] == np.unique(y)) * 1.0
    (n, K), p = indicators.shape, X.shape[1]
    strongest = np.abs(X.T @ (indicators - indicators.mean(axis=0))).max() / l1_ratio
    state = library.grpnet(
        library.matrix.sparse(sparse.csc_matrix(X)),
        library.glm.multinomial(indicators),
        groups=np.arange(p * K).view(SingleCoefficients),
        alpha=l1_ratio,
        lmda_path=np.geomspace(strongest, 1 / C, 10) / (n * K),
        tol=tol,
        irls_tol=tol,
        early_exit=False,
        progress_bar=False,
    )
    coef = state.betas[-1].toarray().reshape(p, K).T
    return SimpleNamespace(coef_=coef, intercept_=state.intercepts[-1])


CONVERGED = NEWTON_CG(1e-6) | peer("scikit-learn", tol=1e-7)
LASSO_PEERS = {
    "scikit-learn saga default": partial(like_scikit_learn, "sklearn.linear_model", solver="saga"),
    **{f"adelie {tol:.0e}": partial(adelie, tol=tol) for tol in (1e-7, 1e-11)},
}
PROBES = {
    (20_000, 768, 100, "float32"): 1,
    (20_000, 768, 100, "float16"): 0.1,
    (20_000, 384, 100, "unit"): 1000,
    (20_000, 384, 100, "float32"): 100,
    (20_000, 512, 1000, "float32"): 1,
    (200_000, 384, 10, "float32"): 1,
    (20_000, 1024, 10, "unit"): 100,
}
QUICK: dict = {}
FULL = {
    "logistic probe {:,} x {:,}, {:,} classes, {}".format(*shape) + f", C={C:,}": partial(
        fit_race, partial(embeddings, *shape), DEFAULT | CONVERGED, C=C
    )
    for shape, C in PROBES.items()
}
FULL["logistic probe GPT-2, first letters"] = partial(fit_race, first_letters, DEFAULT | CONVERGED)
for name, load, C in [
    ("newsgroups", real_data.newsgroups_tfidf, 10),
    ("pbmc3k", real_data.pbmc_log_counts, 1),
    ("unbalanced table", unbalanced_table, 100),
]:
    FULL[f"logistic softmax L1 {name}, C={C}"] = partial(
        fit_race, load, LASSO_PEERS, C=C, l1_ratio=1
    )
