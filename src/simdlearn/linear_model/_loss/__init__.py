"""All that the solvers know of the data: the pass over its rows, and predictions."""
