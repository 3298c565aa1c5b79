"""From single-cell counts to a map, with held-out cells placed in it afterwards."""

import argparse
from pathlib import Path

import numpy as np
from scipy import io, sparse
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize

from simdlearn import PCA, TSNE, plot


def synthetic_counts(n_cells=3000, n_genes=1500, n_types=7):
    """Poisson counts, where a type changes a tenth of the genes and cells differ in depth."""
    rng = np.random.default_rng(0)
    changes = rng.normal(0, 1, (n_types, n_genes)) * (rng.random((n_types, n_genes)) < 0.1)
    rates = np.exp(rng.normal(-2, 1.2, n_genes) + changes)
    types = rng.choice(n_types, n_cells, p=rng.dirichlet(np.full(n_types, 4)))
    counts = rng.poisson(rates[types] * rng.lognormal(0, 0.3, (n_cells, 1)))
    return sparse.csr_array(counts), np.array([f"type {number + 1}" for number in types])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--data",
    nargs=2,
    metavar=("MATRIX", "TYPES"),
    help="a Matrix Market file of genes by cells, and a text file with a line for each cell",
)
options = parser.parse_args()

if options.data:
    counts = sparse.csr_array(io.mmread(options.data[0]).T)
    types = np.array(Path(options.data[1]).read_text("utf-8").splitlines())
else:
    print("Using synthetic cells. See --help for real ones.")
    counts, types = synthetic_counts()

X = (normalize(counts, "l1") * 10_000).log1p()
X_known, X_new, known_types, new_types = train_test_split(X, types, test_size=0.2, random_state=0)

# PCA centres the sparse matrix without making it dense.
mapper = make_pipeline(PCA(30), TSNE())
known_places = mapper.fit_transform(X_known)
new_places = mapper.transform(X_new)

agreement = KNeighborsClassifier(10).fit(known_places, known_types).score(new_places, new_types)
print(f"{agreement:.1%} of {len(new_types):,} new cells landed among their own type")

ax = plot.embedding(np.vstack([known_places, new_places]), np.concatenate([known_types, new_types]))
ax.scatter(*new_places.T, s=10, facecolors="none", edgecolors="black", linewidths=0.4)
ax.set_title("Ringed cells were placed after the fit")
ax.figure.savefig("single_cell.png", dpi=150)
print("Saved single_cell.png")
