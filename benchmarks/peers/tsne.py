"""Other libraries' t-SNE, each at its defaults on all cores. Imports wait until the call."""

import os

import numpy as np

CORES = os.cpu_count()


def scikit_learn(X, **options):
    from sklearn.manifold import TSNE

    return TSNE(random_state=0, n_jobs=-1, **options).fit_transform(X)


def intelex(X, **options):
    from sklearnex.manifold import TSNE

    return TSNE(random_state=0, n_jobs=-1, **options).fit_transform(X)


def open_tsne_model(X, **options):
    from openTSNE import TSNE

    if options.get("n_components") == 3:
        options = {**options, "negative_gradient_method": "bh", "dof": 2}
    return TSNE(random_state=0, n_jobs=-1, **options).fit(X)


def open_tsne(X, **options):
    return np.array(open_tsne_model(X, **options))


def qdtsne(X, learning_rate=200):
    from scranpy import run_tsne

    return run_tsne(
        np.asarray(X.T, dtype=np.float64),
        eta=learning_rate,
        leaf_approximation=True,
        num_threads=CORES,
    )


def manifolds(approx, X, **options):
    from manifolds_rs import TSNE

    return TSNE(approx=approx, **options).fit_transform(X)


def h2pack(X, **options):
    from tsne_h2pack import TSNE

    return TSNE(random_state=0, n_jobs=CORES, **options).fit_transform(X)
