"""Map documents by the cosine of their TF-IDF vectors, and classify them. All stays sparse."""

import argparse

import numpy as np
from scipy import sparse
from sklearn.datasets import fetch_20newsgroups, load_files
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.model_selection import train_test_split

from simdlearn import TSNE, LogisticRegression, plot


def synthetic_counts(n_documents=3000, n_words=5000, n_topics=8, length=120):
    """Each document draws a quarter of its words from its topic, and the rest from all words."""
    rng = np.random.default_rng(0)
    topics = rng.integers(n_topics, size=n_documents)
    vocabularies = np.array([rng.permutation(n_words) for _ in range(n_topics)])
    frequencies = 1 / np.arange(10, n_words + 10)
    words = rng.choice(n_words, (n_documents, length), p=frequencies / frequencies.sum())
    words[:, : length // 4] = vocabularies[topics[:, None], words[:, : length // 4]]
    documents = np.repeat(np.arange(n_documents), length)
    counts = sparse.csr_array((np.ones(words.size), (documents, words.ravel())))
    return counts, np.array([f"topic {topic + 1}" for topic in topics])


def counts_of(corpus):
    counts = CountVectorizer(min_df=3, stop_words="english").fit_transform(corpus.data)
    return counts, np.array(corpus.target_names)[corpus.target]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--folder", help="text files, in one subfolder for each topic")
parser.add_argument("--newsgroups", action="store_true", help="download 20 Newsgroups")
options = parser.parse_args()

if options.folder:
    counts, topics = counts_of(load_files(options.folder, encoding="utf-8", decode_error="replace"))
elif options.newsgroups:
    counts, topics = counts_of(fetch_20newsgroups(subset="all"))
else:
    print("Using synthetic documents. See --help for real ones.")
    counts, topics = synthetic_counts()

X = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
print(f"{X.shape[0]:,} documents, {X.shape[1]:,} words")

train, test, train_topics, test_topics = train_test_split(counts, topics, random_state=0)
weighting = TfidfTransformer(sublinear_tf=True).fit(train)
model = LogisticRegression(C=10).fit(weighting.transform(train), train_topics)
print(f"Held-out accuracy: {model.score(weighting.transform(test), test_topics):.1%}")

ax = plot.embedding(TSNE(metric="cosine").fit_transform(X), topics)
ax.figure.savefig("text.png", dpi=150)
print("Saved text.png")
