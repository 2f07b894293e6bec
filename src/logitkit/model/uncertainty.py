"""A model's stored covariance, and confidence intervals for its predicted probabilities."""

from math import isqrt

import numpy as np

from logitkit._utils.arrays import Floats
from logitkit._utils.distributions import critical_value
from logitkit._utils.errors import InputError
from logitkit._utils.threads import map_rows
from logitkit.core import Family
from logitkit.design.dataset import Columns
from logitkit.design.spec.effects import LinearPredictors
from logitkit.design.spec.expressions import ImputedInputs
from logitkit.model.record import Record
from logitkit.model.scoring import Scorer

MAX_COVARIANCE_SIZE = 600  # In coefficients. A model file holds half their square.
UNDETERMINED = 1e-6  # A quantity is not estimable if it changes this much along a null vector.
_BLOCK_CELLS = 2**17


def pack_root(root: Floats) -> list[float]:
    """Return the upper triangle, by rows, of a square R with the same R'R."""
    size = root.shape[1]
    triangle = np.asarray(np.linalg.qr(np.vstack([root, np.zeros((size, size))]), "r"))
    return triangle[np.triu_indices(size)].tolist()


def stored_root(record: Record, purpose: str) -> Floats:
    """Return the covariance's root (r, equations, terms). Shifts have columns of zeros."""
    if record.covariance_root is None:
        if record.statistics.cov is None or not record.statistics.converged:
            reason = "this model has no standard errors"
        elif not isinstance(record.model_type, Family):
            reason = "this model's equations were fitted separately"
        else:
            reason = f"a model keeps it for at most {MAX_COVARIANCE_SIZE} coefficients"
        raise InputError(f"For {purpose}, the covariance of the estimates is needed, but {reason}.")
    size = isqrt(2 * len(record.covariance_root))
    root = np.zeros((size, size))
    root[np.triu_indices(size)] = record.covariance_root
    return _with_shifts(record, root)


def _with_shifts(record: Record, rows: Floats) -> Floats:
    by_equation = rows.reshape(len(rows), len(record.equations), -1)
    shifts = np.zeros((*by_equation.shape[:2], len(record.spec.shifted)))
    return np.concatenate([by_equation, shifts], axis=2)


def with_null_vector(record: Record, root: Floats) -> Floats:
    """Append the design's null vector as a last row. No estimable quantity changes along it."""
    if record.undetermined is None:
        return np.concatenate([root, np.zeros((1, *root.shape[1:]))])
    return np.concatenate([root, _with_shifts(record, np.array([record.undetermined]))])


def probability_limits(
    record: Record, scorer: Scorer, columns: Columns, rows: ImputedInputs, level: float
) -> tuple[Floats, Floats]:
    """Use the delta method on each class's log-odds against the rest, so limits stay in (0, 1)."""
    intercepts, coef = scorer.split_parameters(
        with_null_vector(record, stored_root(record, "intervals on probabilities"))
    )
    family: Family = scorer.model_type  # type: ignore[assignment]
    r, k = len(coef), family.n_etas
    is_binary = family.n_classes == 2
    z = critical_value(level, record.statistics.df)
    eta = scorer.eta(columns, rows)
    changes = LinearPredictors(scorer.transform, coef.reshape(r * k, -1)).of(columns, None, rows)

    def of_block(block: slice) -> Floats:
        block_eta = eta(block)
        by_eta = changes(block).reshape(r, k, -1)
        log_proba = family.log_probabilities(block_eta.copy(), scorer.intercepts)
        limits = np.empty((block_eta.shape[1], 2, family.n_classes))
        for index in range(is_binary, family.n_classes if block_eta.size else 0):
            # These residuals are the derivatives of the class's log-probability, negated.
            likelihood = family.likelihood(
                block_eta.copy(), scorer.intercepts, np.full(block_eta.shape[1], index), None
            )
            log_rest = np.logaddexp.reduce(np.delete(log_proba, index, axis=0))
            rest = np.maximum(np.exp(log_rest), 1e-260)
            gradients = np.einsum("rkn,kn->rn", by_eta, likelihood.residuals / rest)
            gradients += intercepts.dot(likelihood.intercept_residuals() / rest)
            margin = z * np.sqrt(np.einsum("rn,rn->n", gradients[:-1], gradients[:-1]))
            margin[np.abs(gradients[-1]) > UNDETERMINED] = np.nan
            odds_against = np.exp(log_rest - log_proba[index] + [[1], [-1]] * margin)
            limits[..., index] = 1 / (1 + odds_against).T
            if is_binary:
                limits[:, ::-1, 0] = 1 / (1 + 1 / odds_against).T
        return limits

    limits = map_rows(of_block, columns.n_rows, _BLOCK_CELLS // (r * k) + 1)
    for column in rows.missing.keys() & record.spec.shifted:
        limits[rows.missing[column]] = np.nan  # The covariance ignores the missing value.
    return limits[:, 0], limits[:, 1]
