"""The solvers' operations on Dask collections.

Each one runs the in-memory operation on every block of rows, and merges the small results in a
tree. The solvers cannot tell the difference, and run where `fit` was called.
"""

from .logistic import BlockProblem as logistic_problem
from .logistic import accuracy
from .models import checked, gathered, map_rows

__all__ = ["accuracy", "checked", "gathered", "logistic_problem", "map_rows"]
