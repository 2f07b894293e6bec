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
    """Each candidate is the full design with some columns held at zero, so all share its rows."""
    spec, rows, options = problem.spec, problem.rows, problem.options
    assert options.select is not None
    if len(problem.subproblems) > 1:
        raise InputError(
            f"select needs one likelihood, and multiclass={rows.model_type.name!r} has several."
        )
    if not rows.weight_type.are_frequencies or rows.outline.clusters is not None:
        raise InputError(
            "select trusts AIC or BIC, which mislead with clusters or with sampling weights. "
            "Select with a lasso instead: C='cv', l1_ratio=1."
        )
    price = 2.0 if options.criterion == "aic" else log(rows.n_observations)
    constant = rows.trial_constants[0]
    submodels = Submodels(problem.subproblems[0])
    kept = set() if options.select == "forward" else set(spec.terms)
    current = submodels.without(~spec.columns_of(kept))
    point = submodels.fit(current)
    score = 2 * (point.value - constant) + price * current.n_parameters
    steps = [Step("start", None, score)]
    while True:
        announce(f"Selecting terms: step {len(steps)}")
        moves = spec.removable(kept) if options.select != "forward" else []
        moves += spec.addable(kept) if options.select != "backward" else []
        moves = [term for term in moves if spec.intercept or kept != {term}]
        candidates = [submodels.without(~spec.columns_of(kept ^ {term})) for term in moves]
        sizes = zip(moves, candidates, strict=True)
        if idle := [
            (t, c) for t, c in sizes if t in kept and c.n_parameters == current.n_parameters
        ]:
            moves, candidates = [idle[-1][0]], [idle[-1][1]]  # As in R, aliased terms go first.
        # What a candidate must beat apart from its loss.
        prices = [
            price * each.n_parameters - 2 * constant + (-_TIE if term in kept else _TIE)
            for term, each in zip(moves, candidates, strict=True)
        ]
        floors = [
            2 * loss + cost
            for loss, cost in zip(submodels.least_losses(candidates, point), prices, strict=True)
        ]
        best, best_score = None, score
        for index in sorted(range(len(moves)), key=floors.__getitem__):
            if floors[index] >= best_score:
                break
            fitted = submodels.fit(candidates[index], point)
            if (found := 2 * fitted.value + prices[index]) < best_score:
                best, best_score = (index, fitted), found
        if best is None:
            return kept, Selection(options.select, options.criterion, steps)
        term, current, point = moves[best[0]], candidates[best[0]], best[1]
        score = 2 * (point.value - constant) + price * current.n_parameters
        steps.append(Step("drop" if term in kept else "add", term, score))
        kept ^= {term}
