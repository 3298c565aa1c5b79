"""Dask collections as blocks of whole rows: reduced to something small, or mapped lazily."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from functools import reduce as fold
from operator import add, getitem
from types import FunctionType
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.base import get_scheduler, is_dask_collection
from dask.core import flatten
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.task_spec import DataNode, List, Task, TaskRef
from scipy import sparse

from ..._core.threads import limit_threads, serial_blas
from ..._core.validation import check_matrix, stored_values
from .matrix import BlockMatrix

# Results that one task merges. More makes the tree shallower, and that task hold more at once.
FAN_IN = 8
# Larger arguments travel once to each worker, and smaller ones with each task, which saves a hop.
SHARED_BYTES = 2**16


class Misaligned:
    """A block's result when its companions turn out to have other rows."""


class RowBlocks:
    """A Dask array or DataFrame X, with vectors such as y cut at the same rows.

    Each pass is a graph of pure tasks on top of X's own, so Dask can redo any part that is lost.
    A task gets its block as `check_matrix` gives it, and never an empty one.
    """

    def __init__(self, X: Any, *companions: Any) -> None:
        """A companion is a Dask collection, an array with an entry for each row, or a constant."""
        if isinstance(X, da.Array) and X.ndim != 2:
            raise ValueError(f"Expected 2D array, got a {X.ndim}D Dask array instead.")
        if not isinstance(X, da.Array) and type(X).__name__ != "DataFrame":
            raise ValueError(f"Expected a 2D Dask array or DataFrame, got a {type(X).__name__}.")
        if isinstance(X, da.Array) and np.isnan(X.shape[1]):
            X = X.copy().compute_chunk_sizes()
        self.X, self.n_passes = X, 0
        self.example = _example_row(X)
        self.dtype = check_matrix(self.example).dtype
        self.n_columns = self.example.shape[1]
        self.companions = lazy = [
            self._spread(part) if np.ndim(part) else part for part in companions
        ]
        self._graph, (self._keys, *keys) = _graph_and_keys([X, *filter(is_dask_collection, lazy)])
        self._companions: list[tuple] = [
            (part, keys.pop(0) if is_dask_collection(part) else None) for part in lazy
        ]
        self._pair_rows(measure=False)

    def _spread(self, vector: Any) -> Any:
        """Send a vector in memory to the workers once, and not with every pass."""
        if is_dask_collection(vector):
            return vector
        lengths = _known_lengths(self.X)
        chunks = -(-len(vector) // self.X.npartitions) or 1
        if lengths is not None and sum(lengths) == len(vector):
            chunks = tuple(filter(None, lengths)) or 1  # type: ignore[assignment]
        return da.from_array(vector, (chunks,) + (-1,) * (vector.ndim - 1), name=False).persist()

    def _pair_rows(self, measure: bool) -> None:
        """Find each block's rows in each companion. Without sizes, first hope that they match."""
        parts = [(self.X, self._keys), *(pair for pair in self._companions if pair[1] is not None)]
        lengths = [_known_lengths(part) for part, _ in parts]
        if None in lengths and (measure or len({len(keys) for _, keys in parts}) > 1):
            name = _new_name("length")
            tasks = [
                [Task((name, p, i), _length, TaskRef(row[0])) for i, row in enumerate(keys)]
                for p, (_, keys) in enumerate(parts)
            ]
            lengths = self._run(list(flatten(tasks)), [[t.key for t in part] for part in tasks])
        if None not in lengths and len(set(totals := [int(sum(part)) for part in lengths])) > 1:
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: {totals}"
            )
        columns: list[list] = []
        theirs = iter(lengths[1:])
        for part, keys in self._companions:
            if keys is None:
                columns.append([DataNode(None, part)] * len(self._keys))
            elif None in lengths:
                columns.append([TaskRef(row[0]) for row in keys])
            else:
                columns.append(list(_recut(keys, next(theirs), lengths[0])))
        self._inputs = [
            (List(*map(TaskRef, row)), *others)
            for row, *others in zip(self._keys, *columns, strict=True)
        ]

    @property
    def n_blocks(self) -> int:
        return len(self._keys)

    @property
    def is_sparse(self) -> bool:
        """Whether X says that its blocks are."""
        return isinstance(self.X, da.Array) and hasattr(self.X._meta, "nnz")

    @cached_property
    def shape(self) -> tuple[int, int]:
        """This takes a pass, if Dask does not know the size of each chunk."""
        lengths = _known_lengths(self.X)
        if lengths is None and not isinstance(self.X, da.Array):
            lengths = (len(self.X),)  # Parquet files know theirs
        n_rows = self.reduce(_length, add) if lengths is None else int(sum(lengths))
        if not n_rows:
            raise _no_rows()
        return n_rows, self.n_columns

    def as_matrix(self) -> BlockMatrix:
        return BlockMatrix(self)

    def reduce(self, function: Callable, merge: Callable, finish: Callable | None = None) -> Any:
        """Merge `function(block, *companions)` over the blocks, in a fixed tree and so repeatably.

        `merge` takes two results and changes neither. `finish` gets the total while it is still
        on a worker, and only what it returns comes back.
        """
        tasks = self._block_tasks(function, _reduce_block)
        level = tasks[-self.n_blocks :]
        while len(level) > FAN_IN:
            name = _new_name("merge")
            level = [
                Task((name, i), _merge, merge, None, *(t.ref() for t in level[i : i + FAN_IN]))
                for i in range(0, len(level), FAN_IN)
            ]
            tasks += level
        root = Task(_new_name("total"), _merge, merge, finish, *(task.ref() for task in level))
        [result] = self._run([*tasks, root], [root.key])
        if result is Misaligned:
            self._pair_rows(measure=True)
            return self.reduce(function, merge, finish)
        if result is None:
            raise _no_rows()
        return result

    def first(self, function: Callable) -> Any:
        """`function` of the first block that has any rows."""
        tasks = self._block_tasks(function, _reduce_block)
        shared, tasks = tasks[: -self.n_blocks], tasks[-self.n_blocks :]
        for task in tasks:
            if (result := self._run([*shared, task], [task.key], passes=0)[0]) is not None:
                return result
        raise _no_rows()

    def map(self, function: Callable, like: np.ndarray) -> da.Array:
        """A lazy array of `function` of each block, whose rows are like those of `like`."""
        empty = like[:0].copy()
        tasks = self._block_tasks(function, _map_block, DataNode(None, empty), axes=like.ndim)
        lengths = self.X.chunks[0] if isinstance(self.X, da.Array) else (np.nan,) * self.n_blocks
        chunks = (lengths, *((size,) for size in like.shape[1:]))
        graph = self._graph | {task.key: task for task in tasks}
        return da.Array(graph, tasks[-1].key[0], chunks, meta=empty)

    @cached_property
    def nbytes(self) -> int:
        """What X takes in memory. Unless it is dense and of known shape, this takes a pass."""
        if self.is_sparse or _known_lengths(self.X) is None:
            return self.reduce(_stored_bytes, add)
        return self.shape[0] * self.n_columns * self.dtype.itemsize

    def gather(self) -> Any:
        """All of X, in this process. The caller knows that it fits."""
        return stack_rows(self.reduce(_listed, add))

    def as_array(self) -> da.Array:
        """X with chunks of known sizes, whose rows can be picked by number."""
        X = self.X if isinstance(self.X, da.Array) else self.X.to_dask_array()
        if sparse.issparse(X._meta):  # older Dask picks rows only from SciPy's older classes
            X = X.map_blocks(sparse.csr_matrix, meta=sparse.csr_matrix((0, 0), dtype=X.dtype))
        return X if _known_lengths(X) else X.copy().compute_chunk_sizes()

    def extremes(self) -> np.ndarray:
        """Values that hold NaN or infinity if X does."""
        return self.reduce(_extremes, np.append)

    def _block_tasks(self, function: Callable, run: Callable, *more: Any, axes: int = 1) -> list:
        """A task for each block, after the one that holds `function`, if it is large."""
        parts = _unwrapped(function)
        held = [part for part in parts if not isinstance(part, FunctionType)]
        # Dask learns how long tasks of one name take, and then stops moving blocks to idle workers.
        name = _new_name(
            "-".join(f.__name__.strip("_") for f in parts if isinstance(f, FunctionType))
        )
        shared = []
        if sizeof([getattr(part, "__dict__", part) for part in held]) > SHARED_BYTES:
            shared.append(DataNode(_new_name("arguments"), function))
        given = TaskRef(shared[0].key) if shared else function
        return shared + [
            Task((name, i) + (0,) * (axes - 1), run, given, *more, *inputs)
            for i, inputs in enumerate(self._inputs)
        ]

    def _run(self, tasks: list, keys: list, passes: int = 1) -> Any:
        self.n_passes += passes
        graph = self._graph | {task.key: task for task in tasks}
        return get_scheduler(collections=[self.X])(graph, keys)


def stack_rows(blocks: list) -> Any:
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], "csr")
    return np.concatenate(blocks)


def _unwrapped(function: Any) -> list:
    """The functions and arguments inside nested partials."""
    if not isinstance(function, partial):
        return [function]
    return [function.func, *(part for argument in function.args for part in _unwrapped(argument))]


def _new_name(job: str) -> str:
    return f"simdlearn_{job}-{uuid4().hex}"


def _no_rows() -> ValueError:
    return ValueError("Found a Dask collection with 0 samples, while a minimum of 1 is required.")


def _example_row(X: Any) -> Any:
    """Zeros with the columns and dtype of X, which can be checked without computing anything."""
    if isinstance(X, da.Array):
        return np.zeros((1, X.shape[1]), X.dtype)
    zeros = X._meta.to_numpy()
    dtype = zeros.dtype if zeros.dtype.kind != "O" else np.float64
    return type(X._meta)(np.zeros((1, zeros.shape[1]), dtype), columns=X.columns)


def _known_lengths(collection: Any) -> Any:
    known = isinstance(collection, da.Array) and not np.isnan(collection.shape[0])
    return collection.chunks[0] if known else None


def _graph_and_keys(collections: list) -> tuple[dict, list[list[list]]]:
    """One graph for all, and for each collection the keys of each block's runs of columns."""
    graph: dict = {}
    keys: list = []
    arrays = [part for part in collections if isinstance(part, da.Array)]
    if arrays:
        merged = HighLevelGraph.merge(*(array.__dask_graph__() for array in arrays))
        graph.update(da.optimize(merged, [array.__dask_keys__() for array in arrays]))
    for part in collections:
        if isinstance(part, da.Array):
            keys.append([list(flatten([row])) for row in part.__dask_keys__()])
            continue
        # The optimiser would give X and y a shuffle each, and those may order the rows differently.
        partitions = part.to_delayed(optimize_graph=len(collections) - len(arrays) == 1)
        graph.update(partitions[0].__dask_graph__())
        keys.append([[partition.key] for partition in partitions])
    return graph, keys


def _recut(keys: list, lengths: Any, wanted: Any) -> Iterator[Any]:
    """A vector's chunks of `lengths`, as chunks of the `wanted` lengths."""
    ends, stop = np.cumsum(lengths), 0
    for length in wanted:
        start, stop = stop, stop + length
        pieces = []
        for i in range(ends.searchsorted(start, "right"), ends.searchsorted(stop) + 1):
            offset = int(ends[i] - lengths[i])
            vector = Task(None, np.asanyarray, TaskRef(keys[i][0]))
            pieces.append(Task(None, getitem, vector, slice(max(start - offset, 0), stop - offset)))
        yield Task(None, _joined, *pieces)


def _joined(*pieces: np.ndarray) -> np.ndarray:
    if len(pieces) == 1:
        return pieces[0]
    join: Any = np.ma.concatenate if any(map(np.ma.is_masked, pieces)) else np.concatenate
    return join([piece for piece in pieces if len(piece)] or [np.empty(0)])


def _length(block: Any) -> int:
    return block.shape[0]


def _listed(block: Any) -> list:
    return [block]


def _stored_bytes(block: Any) -> int:
    return stored_values(block).nbytes + (block.indices.nbytes if sparse.issparse(block) else 0)


def _extremes(block: Any) -> np.ndarray:
    values = stored_values(block)
    return np.array([values.min(initial=0), values.max(initial=0)])


def _checked_block(pieces: list) -> Any:
    # The `sparse` package's arrays are not SciPy's, but convert to them.
    pieces = [
        piece.asformat("coo").tocsr() if type(piece).__module__.startswith("sparse.") else piece
        for piece in pieces
    ]
    pieces = [check_matrix(piece) for piece in pieces if piece.shape[1]]
    return pieces[0] if len(pieces) == 1 else check_matrix(stack_rows([p.T for p in pieces]).T)


def _on_one_thread(function: Callable, *arguments: Any) -> Any:
    """Dask already runs a task on each of a worker's threads."""
    with limit_threads(1), serial_blas, np.errstate(all="ignore"):
        return function(*arguments)


def _reduce_block(function: Callable, pieces: list, *companions: Any) -> Any:
    n_rows = _length(pieces[0])
    if any(np.ndim(part) and _length(part) != n_rows for part in companions):
        return Misaligned
    return _on_one_thread(function, _checked_block(pieces), *companions) if n_rows else None


def _map_block(function: Callable, empty: np.ndarray, pieces: list) -> np.ndarray:
    result = _reduce_block(function, pieces)
    return empty if result is None else result.astype(empty.dtype, copy=False)


def _merge(merge: Callable, finish: Callable | None, *results: Any) -> Any:
    if any(result is Misaligned for result in results):
        return Misaligned
    if not (present := [result for result in results if result is not None]):
        return None
    total = _on_one_thread(partial(fold, merge), present)
    return total if finish is None else _on_one_thread(finish, total)
