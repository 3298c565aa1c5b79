"""Map embeddings by their cosine, twice from one neighbour search."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from simdlearn import TSNE, KNeighborsTransformer, plot


def synthetic_embeddings(n_rows=2000, n_columns=128, n_groups=6):
    rng = np.random.default_rng(0)
    groups = rng.integers(n_groups, size=n_rows)
    X = rng.normal(0, 0.6, (n_groups, n_columns))[groups] + rng.normal(size=(n_rows, n_columns))
    return X, np.array([f"group {group + 1}" for group in groups])


def kind_of(token):
    text = token.removeprefix("Ġ")  # which stands for a leading space
    if text.isdigit():
        return "number"
    if not (text.isascii() and text.isalpha()):
        return "symbols"
    if text[0].isupper():
        return "capitalised"
    return "part of a word" if text == token else "word"


def gpt2_tokens():
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("openai-community/gpt2", "model.safetensors"), "numpy") as file:
        X = file.get_tensor("wte.weight")
    numbers = json.loads(Path(hf_hub_download("openai-community/gpt2", "vocab.json")).read_bytes())
    return X, np.array([kind_of(token) for token in sorted(numbers, key=numbers.get)])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--gpt2",
    action="store_true",
    help="GPT-2's 50,257 tokens: a download of 550 MB, with huggingface_hub and safetensors",
)
parser.add_argument("--file", help="an .npz file with embeddings X and their labels y")
options = parser.parse_args()

if options.file:
    X, labels = map(np.load(options.file).get, ["X", "y"])
elif options.gpt2:
    X, labels = gpt2_tokens()
else:
    print("Using synthetic embeddings. See --help for real ones.")
    X, labels = synthetic_embeddings()
print(f"{X.shape[0]:,} embeddings of {X.shape[1]} dimensions")

# The search is most of the work. The default perplexity of 30 uses 91 neighbours.
search = KNeighborsTransformer(n_neighbors=91, metric="cosine", algorithm="approximate")
# Uncentred, the rows nearest the mean are the neighbours of all, and pull the map into a knot.
graph = search.fit_transform(X - X.mean(axis=0))

figure, axes = plt.subplots(1, 2, figsize=(14, 6), layout="constrained")
for ax, exaggeration in zip(axes, [1, 1.5], strict=True):
    Y = TSNE(metric="precomputed", exaggeration=exaggeration).fit_transform(graph)
    plot.embedding(Y, labels, ax=ax).set_title(f"exaggeration={exaggeration}")
    agreeing = KNeighborsClassifier().fit(Y[::2], labels[::2]).score(Y[1::2], labels[1::2])
    print(f"At exaggeration {exaggeration}, {agreeing:.1%} of points lie among their own kind")
figure.savefig("embeddings.png", dpi=150)
print("Saved embeddings.png")
