"""Iris as two original features, by PCA and by t-SNE, and a classifier's held-out accuracy."""

from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from simdlearn import LogisticRegression, plot

iris = load_iris(as_frame=True)
X = iris.data
species = iris.target.map(dict(enumerate(iris.target_names))).rename("species")

X_train, X_test, y_train, y_test = train_test_split(X, species, stratify=species, random_state=0)
model = LogisticRegression().fit(X_train, y_train)
print(f"Held-out accuracy: {model.score(X_test, y_test):.1%} of {len(X_test)} flowers")

axes = plot.compare(X, species, perplexity=10)
axes[0].figure.savefig("iris.png", dpi=110)
print("Saved iris.png")
