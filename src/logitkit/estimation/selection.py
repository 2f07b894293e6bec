"""Stepwise selection of whole terms by AIC or BIC."""

from math import log

from logitkit._utils.errors import InputError
from logitkit._utils.progress import announce
from logitkit.estimation.problem import Problem
from logitkit.inference.submodels import Submodels
from logitkit.model.record import Selection, Step

# A change this small is a tie, which goes to the smaller model.
_TIE = 1e-7


def select_terms(problem: Problem) -> tuple[set[str], Selection]:
    """Each candidate is the full design matrix, with some coefficients fixed at zero."""
    spec, rows, options = problem.spec, problem.rows, problem.options
    assert options.select is not None
    if len(problem.subproblems) > 1:
        raise InputError(
            f"select needs one likelihood, and multiclass={rows.model_type.name!r} has several."
        )
    if not rows.weight_type.are_frequencies or rows.template.clusters is not None:
        raise InputError(
            "select trusts AIC or BIC, which mislead with clusters or with sampling weights. "
            "Select with a lasso instead: C='cv', l1_ratio=1."
        )
    per_parameter = 2.0 if options.criterion == "aic" else log(rows.n_observations)
    constant = rows.trial_constants[0]
    submodels = Submodels(problem.subproblems[0])
    kept = set() if options.select == "forward" else set(spec.terms)
    current = submodels.without(~spec.columns_of(kept))
    point = submodels.fit(current)
    criterion = 2 * (point.value - constant) + per_parameter * current.n_parameters
    steps = [Step("start", None, criterion)]
    while True:
        announce(f"Selecting terms: step {len(steps)}")
        moves = spec.removable(kept) if options.select != "forward" else []
        moves += spec.addable(kept) if options.select != "backward" else []
        moves = [term for term in moves if spec.intercept or kept != {term}]
        candidates = [submodels.without(~spec.columns_of(kept ^ {term})) for term in moves]
        pairs, size = zip(moves, candidates, strict=True), current.n_parameters
        # As in R, aliased terms go first.
        if aliased := [(t, c) for t, c in pairs if t in kept and c.n_parameters == size]:
            moves, candidates = [aliased[-1][0]], [aliased[-1][1]]
        # The part of each candidate's criterion that does not depend on its loss.
        penalties = [
            per_parameter * each.n_parameters - 2 * constant + (-_TIE if term in kept else _TIE)
            for term, each in zip(moves, candidates, strict=True)
        ]
        losses = submodels.lower_bounds(candidates, point)
        bounds = [2 * loss + penalty for loss, penalty in zip(losses, penalties, strict=True)]
        best, best_criterion = None, criterion
        for index in sorted(range(len(moves)), key=bounds.__getitem__):
            if bounds[index] >= best_criterion:
                break
            fitted = submodels.fit(candidates[index], point)
            if (value := 2 * fitted.value + penalties[index]) < best_criterion:
                best, best_criterion = (index, fitted), value
        if best is None:
            return kept, Selection(options.select, options.criterion, steps)
        term, current, point = moves[best[0]], candidates[best[0]], best[1]
        criterion = 2 * (point.value - constant) + per_parameter * current.n_parameters
        steps.append(Step("drop" if term in kept else "add", term, criterion))
        kept ^= {term}
