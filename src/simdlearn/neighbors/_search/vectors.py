"""What dense and sparse rows share: each native metric as a norm on normalised rows.

Between unit vectors, the cosine distance is half the squared Euclidean one, which does not cancel
for near-parallel rows. Correlation is the cosine of rows less their own means. An empty row, which
has no direction, points along an extra axis: it is 0 from other empty rows and 1 from the rest.
"""

from .space import Norm, Space, Units

NORMS = {
    "euclidean": Norm.SQUARED,
    "sqeuclidean": Norm.SQUARED,
    "cosine": Norm.SQUARED,
    "correlation": Norm.SQUARED,
    "manhattan": Norm.ABSOLUTE,
    "jaccard": Norm.JACCARD,
}
ANGULAR = ("cosine", "correlation")


class VectorSpace(Space):
    # The rows were multiplied by 2^exponent.
    exponent = 0

    def __init__(self, n: int, metric: str, owner: str) -> None:
        self.n, self.metric, self.norm, self.owner = n, metric, NORMS[metric], owner

    @property
    def units(self) -> Units:
        degree = 2 if self.norm == Norm.SQUARED else 1
        exponent = -degree * self.exponent - (self.metric in ANGULAR)
        return Units(2 if self.metric == "euclidean" else 1, exponent)
