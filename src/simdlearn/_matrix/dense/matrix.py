"""NumPy arrays of any real dtype, byte order and strides, read in place."""

from collections.abc import Iterator

import numpy as np

from ..base import Matrix, NotFiniteError
from . import gram_kernel, moments_kernel, product_kernel

# Rows that inform a guess about the whole matrix.
SAMPLE_ROWS = 64


class DenseMatrix(Matrix):
    def product(
        self, B: np.ndarray, offset: np.ndarray | None = None, dtype: type = np.float64
    ) -> np.ndarray:
        result = product_kernel.product(
            self.X, B, self.shift, self.scale, offset, dtype, self.transposed
        )
        if result is None:
            raise NotFiniteError
        return result

    def gram(
        self,
        weights: np.ndarray | None = None,
        rows: np.ndarray | None = None,
        dtype: type = np.float64,
    ) -> tuple[np.ndarray, np.ndarray]:
        roots = None if weights is None else np.sqrt(weights, dtype=np.float64)
        result = gram_kernel.gram(
            self.X, self.shift, self.scale, self.transposed, roots, rows, dtype
        )
        if result is None or not result[0].diagonal().max() < np.inf:
            raise NotFiniteError
        return result[:2]

    def power_sums(self, weights: np.ndarray | None = None) -> np.ndarray:
        return moments_kernel.power_sums(self.X, self.shift, self.scale, weights)

    def row_blocks(self, n_rows: int) -> Iterator[Matrix]:
        for start in range(0, self.shape[0], n_rows):
            part = slice(start, start + n_rows)
            if self.transposed:
                shift, scale = (None if v is None else v[part] for v in (self.shift, self.scale))
                yield DenseMatrix(self.X[:, part], shift, scale, True)
            else:
                yield DenseMatrix(self.X[part], self.shift, self.scale)

    def row_squares(self) -> np.ndarray:
        return moments_kernel.row_squares(self.X, self.shift, self.scale)

    def sample(self) -> Matrix:
        step = len(self.X) // SAMPLE_ROWS | 1  # odd, to fall out of step with most cycles
        return self if step <= 3 else DenseMatrix(self.X[::step])

    def guess_mean(self, weights: np.ndarray | None = None) -> np.ndarray:
        # Exact for a constant column, and never a row of weight zero, which may hold anything.
        row = self.X[0 if weights is None else weights.argmax()]
        return (row if row.itemsize <= 8 else row.clip(-1e308, 1e308)).astype(np.float64)
