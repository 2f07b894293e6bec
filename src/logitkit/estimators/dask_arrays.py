"""Dask arrays and frames as an estimator's data."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import validate_data

from logitkit._utils.arrays import is_dask
from logitkit._utils.errors import InputError
from logitkit._utils.threads import worker_threads
from logitkit.backends.partitions import Partitions
from logitkit.backends.source import source_of
from logitkit.core import Block, Source
from logitkit.core.weights import check_weights
from logitkit.estimators import inputs
from logitkit.estimators.training import MemoryTraining, Training
from logitkit.options import ReadOptions, StochasticGradientDescent, textbook_solver


@contextmanager
def training_on(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Iterator[Training]:
    if not is_dask(X):
        yield MemoryTraining(estimator, X, y, sample_weight)
        return
    if isinstance(textbook_solver(estimator.solver), StochasticGradientDescent):
        inputs.refuse_dask(X, "Per-row descent")
    from logitkit.backends.distributed import computed, row_partitions
    from logitkit.io.opening import open_backend

    inputs.check_has_labels(y)
    is_by_row = is_dask(sample_weight) or np.ndim(sample_weight) > 0
    read = _chunk if is_by_row else partial(_chunk, weights=sample_weight)
    partitions = row_partitions(X, y, *[sample_weight] * is_by_row)
    with open_backend(ReadOptions(), for_dask=True) as backend, worker_threads():
        yield _DaskTraining(estimator, X, computed(backend, read, *partitions))


class _Chunk(NamedTuple):
    block: Block  # Its labels are places in its own classes.
    classes: NDArray[Any]


def _chunk(X: Any, y: Any, weights: Any) -> _Chunk | None:
    if not X.shape[0] + len(y):
        return None
    X = inputs.training_features(X)[0]
    classes, labels = inputs.encode_labels(np.asarray(y), X.shape[0])
    if weights is not None:
        weights = inputs.as_row_weights(weights, labels)
        if weights.any():
            check_weights(weights, "sample_weight")
    return _Chunk(Block(inputs.as_matrix(X, stays_sparse=True), labels, weights), classes)


class _DaskTraining(Training):
    def __init__(self, estimator: Any, X: Any, raw: Partitions[_Chunk | None]) -> None:
        kept, sizes = raw.kept_unless_empty(lambda own: len(own.block.y) if own else 0)
        if not sizes[0]:
            raise InputError("X has no rows.")
        chunks: Partitions[_Chunk] = kept  # type: ignore[assignment]
        (found,) = chunks.reduce(lambda chunk: [[chunk.classes]])
        classes = inputs.encode_labels(every := np.concatenate(found), len(every))[0]
        names = _feature_names(BaseEstimator(), X, reset=True)
        super().__init__(estimator, X, names, classes, (sum(sizes), chunks.first(_width)))
        blocks = chunks.map(partial(_numbered, classes))
        ranks = self.ranks
        if estimator.class_weight is not None:
            (totals,) = blocks.reduce(lambda b: [np.bincount(b.y, b.weights, len(classes))])
            by_class = inputs.class_weights(estimator.class_weight, classes, totals)
            blocks = blocks.map(lambda block: block.times(by_class.take(block.y)))
        if ranks is not None:
            blocks = blocks.map(lambda block: replace(block, y=ranks.take(block.y)))
        self._source = source_of(blocks.kept(), len(classes))

    def _source_of(self, block: Block | None) -> tuple[Source, bool]:
        return self._source, True

    def subproblem_weights(self) -> list[float]:
        return self._subproblem_weights(self._source.class_totals(len(self.classes)))

    def explain_overflow(self) -> NoReturn:
        (zeros,) = self._source.reduce(lambda b: [b.matrix.rmatmul(0.0 * b.y[None])])
        if np.isnan(zeros).any():
            raise InputError("Input X contains NaN or infinity. Fill or remove those rows.")
        inputs.explain_overflow(self._estimator, zeros)


def _width(chunk: _Chunk) -> int:
    return chunk.block.matrix.shape[1]


def _numbered(classes: NDArray[Any], chunk: _Chunk) -> Block:
    indices = classes.searchsorted(chunk.classes).astype(np.int16)
    return replace(chunk.block, y=indices.take(chunk.block.y))


def _feature_names(estimator: Any, X: Any, reset: bool) -> Any:
    """Unless they are to be `reset`, they are checked."""
    empty = X._meta if hasattr(X, "columns") else np.empty((0, X.shape[-1]))
    validate_data(estimator, empty, reset=reset, skip_check_array=True)
    return getattr(estimator, "feature_names_in_", None)


def lazily(estimator: Any, X: Any, function: Callable[[Any], NDArray[Any]]) -> Any:
    """A Dask array of what `function` makes of each chunk of rows."""
    from logitkit.backends.distributed import by_rows

    _feature_names(estimator, X, reset=False)
    example = function(np.zeros((1, estimator.n_features_in_)))

    def of_chunk(rows: Any) -> NDArray[Any]:
        return function(inputs.training_features(rows)[0]) if rows.shape[0] else example[:0]

    rows, width = by_rows(X), example.shape[1:]
    axes = {"chunks": (rows.chunks[0], width)} if width else {"drop_axis": 1}
    return rows.map_blocks(of_chunk, meta=example[:0], dtype=example.dtype, **axes)


def accuracy(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Each chunk is scored where it lies."""
    inputs.check_has_labels(y)
    _feature_names(estimator, X, reset=False)
    is_by_row = is_dask(sample_weight) or np.ndim(sample_weight) > 0
    empty = X._meta

    def of_chunk(rows: Any, labels: Any, weights: Any = 1.0) -> tuple[float, float]:
        weights = inputs.as_row_weights(weights, np.ravel(labels))
        if not weights.any():
            return 0.0, 0.0
        predicted = estimator.predict(_like(empty, rows))
        hits = accuracy_score(labels, predicted, normalize=False, sample_weight=weights)
        return hits, weights.sum()

    hits, total = np.sum(_by_chunk(of_chunk, X, y, *[sample_weight] * is_by_row), axis=0)
    if not total:
        raise InputError("X has no rows, or sample_weight is zero for all of them.")
    return float(hits / total)


def in_memory(X: Any, **others: Any) -> tuple[Any, dict[str, Any]]:
    """Compute X and those of the `others` that are Dask's, with their rows still paired."""
    lazy = {name: own for name, own in others.items() if is_dask(own)}
    chunks, *columns = zip(*_by_chunk(lambda *own: own, X, *lazy.values()), strict=True)
    rows = sparse.vstack(chunks) if sparse.issparse(chunks[0]) else np.concatenate(chunks)
    return _like(X._meta, rows), others | dict(zip(lazy, map(np.concatenate, columns), strict=True))


def _by_chunk(function: Callable[..., Any], *collections: Any) -> list[Any]:
    from logitkit.backends.distributed import computed, row_partitions
    from logitkit.io.opening import open_backend

    with open_backend(ReadOptions(), for_dask=True) as backend:
        parts = computed(backend, function, *row_partitions(*collections))
        return parts.reduce(lambda result: [[result]])[0]


def _like(empty: Any, rows: Any) -> Any:
    """Chunks are arrays, so a frame's rows need their names back."""
    return type(empty)(rows, columns=empty.columns) if hasattr(empty, "columns") else rows
