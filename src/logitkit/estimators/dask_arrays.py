"""Fit, predict and score on Dask arrays and frames, chunk by chunk."""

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
from logitkit.estimators.training import InMemoryTraining, Training
from logitkit.options import ReadOptions, StochasticGradientDescent, descent_solver


@contextmanager
def training_on(estimator: Any, X: Any, y: Any, sample_weight: Any) -> Iterator[Training]:
    if not is_dask(X):
        yield InMemoryTraining(estimator, X, y, sample_weight)
        return
    if isinstance(descent_solver(estimator.solver), StochasticGradientDescent):
        inputs.refuse_dask(X, "Per-row descent")
    from logitkit.backends.distributed import computed, row_partitions
    from logitkit.io.opening import open_backend

    inputs.require_y(y)
    is_by_row = is_dask(sample_weight) or np.ndim(sample_weight) > 0
    read = _read_chunk if is_by_row else partial(_read_chunk, weights=sample_weight)
    partitions = row_partitions(X, y, *[sample_weight] * is_by_row)
    with open_backend(ReadOptions(), for_dask=True) as backend, worker_threads():
        yield _DaskTraining(estimator, X, computed(backend, read, *partitions))


class _Chunk(NamedTuple):
    block: Block  # Its y indexes the classes found in this chunk.
    classes: NDArray[Any]


def _read_chunk(X: Any, y: Any, weights: Any) -> _Chunk | None:
    if not X.shape[0] + len(y):
        return None
    X = inputs.training_features(X)[0]
    classes, codes = inputs.encode_labels(np.asarray(y), X.shape[0])
    if weights is not None:
        weights = inputs.as_row_weights(weights, codes)
        if weights.any():
            check_weights(weights, "sample_weight")
    return _Chunk(Block(inputs.as_matrix(X, stays_sparse=True), codes, weights), classes)


class _DaskTraining(Training):
    def __init__(self, estimator: Any, X: Any, raw: Partitions[_Chunk | None]) -> None:
        kept, sizes = raw.persisted_nonempty(lambda chunk: len(chunk.block.y) if chunk else 0)
        if not sizes[0]:
            raise InputError("X has no rows.")
        chunks: Partitions[_Chunk] = kept  # type: ignore[assignment]
        (found,) = chunks.reduce(lambda chunk: [[chunk.classes]])
        classes = inputs.encode_labels(labels := np.concatenate(found), len(labels))[0]
        names = _feature_names(BaseEstimator(), X, reset=True)
        super().__init__(estimator, X, names, classes, (sum(sizes), chunks.first(_width)))
        blocks = chunks.map(partial(_recoded, classes))
        ranks = self.ranks
        if estimator.class_weight is not None:
            (totals,) = blocks.reduce(lambda b: [np.bincount(b.y, b.weights, len(classes))])
            by_class = inputs.class_weights(estimator.class_weight, classes, totals)
            blocks = blocks.map(lambda block: block.times(by_class.take(block.y)))
        if ranks is not None:
            blocks = blocks.map(lambda block: replace(block, y=ranks.take(block.y)))
        self._source = source_of(blocks.persisted(), len(classes))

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


def _recoded(classes: NDArray[Any], chunk: _Chunk) -> Block:
    indices = classes.searchsorted(chunk.classes).astype(np.int16)
    return replace(chunk.block, y=indices.take(chunk.block.y))


def _feature_names(estimator: Any, X: Any, reset: bool) -> Any:
    """Record X's column names on the estimator if `reset`, or else check them. Return them."""
    empty = X._meta if hasattr(X, "columns") else np.empty((0, X.shape[-1]))
    validate_data(estimator, empty, reset=reset, skip_check_array=True)
    return getattr(estimator, "feature_names_in_", None)


def predict_lazily(estimator: Any, X: Any, function: Callable[[Any], NDArray[Any]]) -> Any:
    """Return a lazy Dask array of `function` applied to each chunk of rows."""
    from logitkit.backends.distributed import by_rows

    _feature_names(estimator, X, reset=False)
    example = function(np.zeros((1, estimator.n_features_in_)))

    def of_chunk(rows: Any) -> NDArray[Any]:
        return function(inputs.training_features(rows)[0]) if rows.shape[0] else example[:0]

    rows, width = by_rows(X), example.shape[1:]
    axes = {"chunks": (rows.chunks[0], width)} if width else {"drop_axis": 1}
    return rows.map_blocks(of_chunk, meta=example[:0], dtype=example.dtype, **axes)


def accuracy(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Compute accuracy on the workers, without gathering the chunks."""
    inputs.require_y(y)
    _feature_names(estimator, X, reset=False)
    is_by_row = is_dask(sample_weight) or np.ndim(sample_weight) > 0
    empty = X._meta

    def of_chunk(rows: Any, labels: Any, weights: Any = 1.0) -> tuple[float, float]:
        weights = inputs.as_row_weights(weights, np.ravel(labels))
        if not weights.any():
            return 0.0, 0.0
        predicted = estimator.predict(_with_header(empty, rows))
        correct = accuracy_score(labels, predicted, normalize=False, sample_weight=weights)
        return correct, weights.sum()

    correct, total = np.sum(_by_chunk(of_chunk, X, y, *[sample_weight] * is_by_row), axis=0)
    if not total:
        raise InputError("X has no rows, or sample_weight is zero for all of them.")
    return float(correct / total)


def in_memory(X: Any, **others: Any) -> tuple[Any, dict[str, Any]]:
    """Compute X and any Dask collections among `others`, keeping their rows aligned."""
    lazy = {name: value for name, value in others.items() if is_dask(value)}
    chunks, *columns = zip(*_by_chunk(lambda *arrays: arrays, X, *lazy.values()), strict=True)
    rows = sparse.vstack(chunks) if sparse.issparse(chunks[0]) else np.concatenate(chunks)
    gathered = dict(zip(lazy, map(np.concatenate, columns), strict=True))
    return _with_header(X._meta, rows), others | gathered


def _by_chunk(function: Callable[..., Any], *collections: Any) -> list[Any]:
    from logitkit.backends.distributed import computed, row_partitions
    from logitkit.io.opening import open_backend

    with open_backend(ReadOptions(), for_dask=True) as backend:
        results = computed(backend, function, *row_partitions(*collections))
        return results.reduce(lambda result: [[result]])[0]


def _with_header(empty: Any, rows: Any) -> Any:
    """Restore a frame's column names, since its chunks arrive as arrays."""
    return type(empty)(rows, columns=empty.columns) if hasattr(empty, "columns") else rows
