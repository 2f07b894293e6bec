"""Judge a fit by the conditions for an optimum, with textbook formulas and none of logitkit's."""

import numpy as np
from scipy import sparse
from scipy.special import log_softmax


def relative_gap(X, y, coef, intercept, weights=None, l2=0.0, l1=0.0, fit_intercept=True, **bounds):
    """What a Newton step on the parameters that are free to move would gain, over the objective."""
    X = np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=np.longdouble)
    labels = np.unique(y, return_inverse=True)[1]
    weights = np.ones(len(X)) if weights is None else np.asarray(weights, dtype=float)
    k, p = coef.shape
    centre = np.average(X, axis=0, weights=weights) * fit_intercept
    design = np.column_stack([X - centre, np.full(len(X), float(fit_intercept))]).astype(float)
    theta = np.column_stack([coef, intercept + coef @ centre]).astype(float)

    scores = design @ theta.T
    logs = log_softmax(np.hstack([0 * scores, scores]) if k == 1 else scores, axis=1)
    chances, errors = np.exp(logs)[:, -k:], np.exp(logs)
    own = np.arange(len(X)), labels
    errors[own] = np.expm1(logs[own])

    def by_parameter(values, for_intercept):
        return np.tile(np.append(np.broadcast_to(values, p), for_intercept), k)

    l1, l2, theta = by_parameter(l1, 0), by_parameter(l2, 0), theta.ravel()
    lower = by_parameter(bounds.get("lower", -np.inf), -np.inf)
    upper = by_parameter(bounds.get("upper", np.inf), np.inf)
    assert ((lower <= theta) & (theta <= upper)).all()
    value = -weights @ logs[own] + l1 @ abs(theta) + l2 @ theta**2 / 2
    gradient = ((weights * errors[:, -k:].T) @ design).ravel() + l2 * theta
    going_up = np.where(theta < upper, gradient + np.where(theta < 0, -l1, l1), np.inf)
    going_down = np.where(theta > lower, gradient + np.where(theta > 0, l1, -l1), -np.inf)
    slope = np.minimum(going_up, 0) + np.maximum(going_down, 0)
    free = (slope != 0) | (going_up == going_down)

    covariances = chances[:, :, None] * (np.eye(k) - chances[:, None, :]) * weights[:, None, None]
    parts = list(enumerate(design[:, chosen] for chosen in free.reshape(k, -1)))
    blocks = [[left.T * covariances[:, a, b] @ right for b, right in parts] for a, left in parts]
    hessian = np.block(blocks) + np.diag(l2[free])
    units = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
    scaled, slope = hessian / np.outer(units, units), slope[free] / units
    return slope @ np.linalg.solve(scaled + 1e-10 * np.eye(len(units)), slope) / 2 / value


def assert_optimal(model, X, y, weights=None, gap=1e-12, factors=1.0, **bounds):
    """Small fits go on to full precision. Pass `gap=1e-6` for large ones."""
    chosen = (model.C_, model.l1_ratio_) if hasattr(model, "C_") else (model.C, model.l1_ratio)
    C, ratio = (np.ravel(value)[0] for value in chosen)
    l1, l2 = np.multiply(factors, ratio / C), np.multiply(factors, (1 - ratio) / C)
    found = relative_gap(
        X, y, model.coef_, model.intercept_, weights, l2, l1, model.fit_intercept, **bounds
    )
    assert model.converged_
    assert found <= gap
