"""The content of a model's summary, which `layout` renders as text or HTML."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import polars as pl

from logitkit._utils.errors import counted, listing
from logitkit.columns.number_text import LEADING_ZERO, MISSING_LABELS
from logitkit.design.spec.expressions import Missing
from logitkit.design.spec.inputs import MISSING_LEVEL, POOLED_LEVEL, CategoricalInput, NumericInput
from logitkit.design.spec.terms import DesignSpec
from logitkit.model.cautions import all_checks
from logitkit.model.layout import Grid, Section, count, number, p_value, ratio
from logitkit.model.record import Record

_MAX_ROWS = 200
MEASURE_NAMES = {
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "average_precision": "Average precision",
    "log_loss": "Log loss",
    "brier": "Brier score",
    "observed_over_expected": "Observed over expected",
    "calibration_in_the_large": "Calibration in the large",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "specificity": "Specificity",
    "f1": "F1",
}
_SCALINGS: dict[str | None, str] = {
    "standard": "columns scaled to unit variance",
    "minmax": "columns scaled to a range of 1",
}


def summarise(
    record: Record, coefficients: pl.DataFrame, max_rows: int = _MAX_ROWS
) -> list[Section]:
    writers = {
        "Penalty": _penalty_lines,
        "Selection": _selection_lines,
        "Fit": _fit_lines,
        "Validation": _validation_lines,
        "Columns": _description_lines,
        "Data": _data_lines,
    }
    sections = [
        Section(_title(record), [class_counts(record, record.statistics.n, record.target.totals)]),
        Section("Separation", list(_separation_lines(record))),
        *_coefficient_sections(record, coefficients, max_rows),
        *(Section(heading, list(lines(record))) for heading, lines in writers.items()),
        Section("Checks", [check.message for check in all_checks(record)][:max_rows]),
    ]
    return [section for section in sections if section.parts]


def _title(record: Record) -> str:
    model_type, classes = record.model_type, record.target.classes
    start = f"{model_type.heading} of {record.target.name}"
    if trials := record.roles.trials:
        return f"{start} out of {trials}" + ": the odds of an event" * model_type.supports(
            "odds ratios"
        )
    without_equation = set(range(len(classes))) - {each.outcome for each in record.equations}
    return f"{start}: {model_type.comparison(classes, min(without_equation, default=None))}"


def class_counts(record: Record, n_rows: int | None, totals: Sequence[float]) -> str:
    """`totals` has the weight of each class in these rows."""
    classes, weight = record.target.classes, float(sum(totals))
    if n_rows is None or not totals:
        return f"Made from an estimator, with the classes {listing(classes, 12)}"
    shares = [
        f"{count(float(total))} are {label!r} ({total / weight:.1%})"
        for label, total in zip(classes[:12], totals, strict=False)
    ]
    if len(classes) > len(shares):
        shares.append(f"and {len(classes) - len(shares):,} more classes")
    if record.roles.trials:
        share = f"{count(float(totals[1]))} events ({totals[1] / weight:.1%})"
        return f"{counted(n_rows, 'row')}: {share} in {count(weight)} trials"
    weighted = f" with a total weight of {count(weight)}" if weight != n_rows else ""
    return f"{counted(n_rows, 'row')}{weighted}: {', '.join(shares)}"


def _coefficient_sections(record: Record, table: pl.DataFrame, max_rows: int) -> Iterator[Section]:
    interval = f"{100 * record.statistics.level:g}% interval"
    statistic = "z" if record.statistics.df is None else "t"
    header = ["term", "estimate", "std error", statistic, "p-value", "odds ratio", interval]
    intercepts = record.intercept_names()
    if record.statistics.l1_ratio:
        table = table.filter(pl.col("estimate").ne_missing(0) | pl.col("term").is_in(intercepts))
    shown = table.head(max_rows)
    heading = record.model_type.equation_heading
    has_classes = "class" in table.columns
    for group in shown.partition_by("class") if has_classes else [shown]:
        title = f"{heading} {group['class'][0]!r}" if has_classes else ""
        yield Section(title, [Grid(header, list(map(_row, group.to_dicts())))])
    if len(shown) < len(table):
        rest = counted(len(table) - len(shown), "more coefficient")
        yield Section("", [f"Not shown: {rest}. coefficients() and --json give them all."])


def _row(row: dict[str, Any]) -> list[str]:
    if row["estimate"] is None:
        return [row["term"], "aliased", "", "", "", "", ""]
    formats = {"std_error": number, "z": "{:.2f}".format, "p_value": p_value}
    tests = ("" if row[name] is None else show(row[name]) for name, show in formats.items())
    cells = [row["term"], number(row["estimate"]), *tests, "", ""]
    if row["odds_ratio"] is not None:
        effect = max(abs(row["estimate"]), row["std_error"] or 0)
        cells[5] = ratio(row["odds_ratio"], effect)
        if row["odds_ratio_low"] is not None and row["odds_ratio_high"] is not None:
            limits = (ratio(row[f"odds_ratio_{end}"], effect) for end in ("low", "high"))
            cells[6] = " to ".join(limits)
    return cells


def _separation_lines(record: Record) -> Iterator[str]:
    fit = record.statistics
    if fit.separation is None:
        return
    named = [term for term in fit.separated if term not in record.intercept_names()]
    rows = "every row" if fit.separation == "complete" else "some rows"
    kind = {"firth": "Firth's", "ridge": "Ridge"}.get(fit.method, "Penalised")
    yield (
        f"The class of {rows} follows exactly from {listing(named or fit.separated)} "
        f"({fit.separation} separation), so maximum likelihood has no finite answer. "
        f"{kind} estimates are given instead."
    )
    if any(p is not None for each in record.equations for _, p in each.separated):
        yield (
            "Terms with no z have profile intervals and penalised likelihood-ratio p-values, since "
            "Wald's would miss their effects."
        )
    yield "Check for a column that gives away the outcome, or a rare level or class."


def _selection_lines(record: Record) -> Iterator[str | Grid]:
    if (selection := record.selection) is None:
        return
    name = selection.criterion.upper()
    yield f"Terms were chosen stepwise ({selection.direction}) by {name}."
    rows = [[f"{step.action} {step.term or ''}", f"{step.score:,.2f}"] for step in selection.steps]
    yield Grid(["step", name], rows[:_MAX_ROWS])


def _penalty_lines(record: Record) -> Iterator[str]:
    fit, search = record.statistics, record.search
    if fit.C is not None:
        kind = fit.method.replace("_", " ").capitalize()
        ratio = f" and l1_ratio = {fit.l1_ratio:g}" if fit.method == "elastic_net" else ""
        columns = _SCALINGS.get(record.scaling, "unscaled columns")
        yield f"{kind} with C = {fit.C:.4g}{ratio}, on {columns}."
    if search is not None:
        rule = "the strongest within a standard error of " if search.one_standard_error else ""
        yield (
            f"Chosen by {search.folds}-fold cross-validation: {rule}the best of "
            f"{len(search.Cs)} values, by log loss."
        )
    if fit.l1_ratio and record.spec.vector is None:
        names = record.spec.column_names
        first = len(record.intercept_names())
        by_column = zip(names, *(e.values()[first:] for e in record.equations), strict=True)
        zeroed = [name for name, *estimates in by_column if not any(estimates)]
        yield f"Kept {len(names) - len(zeroed):,} of {counted(len(names), 'term')}." + (
            f" Set to zero: {listing(zeroed)}." if zeroed else ""
        )
    if fit.C is not None or fit.method == "bounded":
        yield "Standard errors, p-values and AIC are not defined after a penalty or bounds."


def _fit_lines(record: Record) -> Iterator[str]:
    fit = record.statistics
    sizes = {"Log-likelihood": fit.loglik, "AIC": fit.aic, "BIC": fit.bic}
    # With sampling weights, these would grow with the weights' scale.
    if None not in (fit.deviance, fit.null_deviance) and record.roles.weight_type != "sampling":
        yield ", ".join(f"{name} {size:,.2f}" for name, size in sizes.items() if size is not None)
        yield f"Deviance {fit.deviance:,.2f}, against {fit.null_deviance:,.2f} with no predictors"
    if fit.mcfadden_r2 is not None and fit.nagelkerke_r2 is not None:
        mcfadden, nagelkerke = fit.mcfadden_r2, fit.nagelkerke_r2
        yield f"Pseudo R-squared: McFadden {mcfadden:.3f}, Nagelkerke {nagelkerke:.3f}"
    if not fit.converged:
        yield "WARNING: the fit did not converge, so these figures are not reliable."
    if fit.cov and fit.n_clusters:
        how = f", by the jackknife and t with {fit.df} degrees of freedom" if fit.df else ""
        clusters = f"{fit.n_clusters:,} clusters of {record.roles.cluster}"
        yield f"Standard errors allow for {clusters}{how}."
    elif fit.cov not in (None, "model"):
        yield f"Standard errors are robust ({fit.cov})."
    if any(factor.is_basis for factor in record.spec.numerics.values()):
        yield "The columns of a spline or polynomial have no odds ratios. plot_effect draws it."
    if fit.ci == "profile" and not fit.separation:
        yield "Intervals are from the profile likelihood; p-values are Wald's."
    if fit.method == "firth" and not fit.separation:
        yield "These are Firth's estimates."
    if fit.aliased:
        yield f"Aliased, because earlier terms determine them: {listing(fit.aliased)}."
    yield from record.remarks
    if record.threshold is not None:
        yield f"The event is predicted above a probability of {record.threshold:.4g}."


def _validation_lines(record: Record) -> Iterator[str | Grid]:
    if (found := record.validation) is None:
        return
    how = {
        "holdout": f"once, and scored on the 1/{found.folds} of the rows that was held out",
        "cv": f"on {found.refits} folds, and scored on the rows that each held out",
    }.get(found.method, f"on {found.refits} bootstrap resamples, to measure its optimism")
    yield f"The whole procedure was repeated {how}. The model above is fitted to all rows."
    rows = [
        [MEASURE_NAMES.get(name, name), *(f"{v:z.4f}" for v in pair)]
        for name, pair in found.scores.items()
    ]
    yield Grid(["measure", "in-sample", "validated"], rows)


def _description_lines(record: Record) -> Iterator[str]:
    return islice((f"{name}: {text}" for name, text in record.descriptions.items()), _MAX_ROWS)


def _data_lines(record: Record) -> Iterator[str]:
    yield from record.notes
    by_reason: dict[str, list[str]] = {}
    for name, reason in record.left_out.items():
        by_reason.setdefault(reason, []).append(name)
    for reason, names in by_reason.items():
        yield f"Left out ({reason}): {listing(names, 20)}."
    if by_reason.keys() - {"constant", "empty"}:
        yield "To keep a column that is left out, name it in a formula."
    if record.offset is not None:
        yield f"{record.offset.column}: an offset, added to the log-odds as it is."
    roles, spec = record.roles, record.spec
    if roles.weight_type is not None:
        yield f"{roles.weights}: {roles.weight_type} weights."
    if roles.is_cluster_inferred:
        yield (
            f"{roles.cluster}: an identifier that repeats, so it is taken as the cluster. Exclude "
            "it if the rows are independent, or name it in categorical to make it a term."
        )
    inputs: list[NumericInput | CategoricalInput] = [*spec.categoricals, *spec.numbers]
    lines = [
        _describe_input(known, spec)
        for known in inputs
        if known.n_missing or (isinstance(known, CategoricalInput) and known.kind != "yes_no")
    ]
    lines += [
        f"{factor.name}: compared with values up to {factor.labels[0][3:].partition(',')[0]}."
        for factor in spec.numerics.values()
        if factor.labels
    ]
    lines += [f"{known.column}: in days." for known in spec.numbers if known.kind != "number"]
    yield from lines[:_MAX_ROWS]


def _describe_input(known: NumericInput | CategoricalInput, spec: DesignSpec) -> str:
    if known.column not in spec.value_columns:
        return f"{known.column}: {known.n_missing:,} missing. Only whether it is missing is used."
    if isinstance(known, CategoricalInput):
        return _describe_categorical(known, spec)
    return _describe_numeric(known, spec)


def _describe_categorical(known: CategoricalInput, spec: DesignSpec) -> str:
    account = f"{known.column}: {counted(len(known.levels), 'level')}"
    if known.column in spec.references:
        account += f", compared with {spec.references[known.column]!r}"
    if known.pooled:
        account += f"; {len(known.pooled):,} rare labels pooled as {POOLED_LEVEL}"
    if codes := [level for level in known.levels if re.match(LEADING_ZERO, level)]:
        account += f"; codes, not numbers, since {codes[0]!r} has a leading zero"
    if known.n_missing:
        fill = known.levels[known.fill]
        action = "given a level of their own" if fill == MISSING_LEVEL else f"filled with {fill!r}"
        if known.column in spec.shifted:
            action = f"predicted as {fill!r} plus missing({known.column})"
        account += f"; {known.n_missing:,} missing, {action}"
    if markers := [level for level in known.levels if level.lower() in MISSING_LABELS]:
        account += f"; {listing(markers)} kept as a label, not taken as missing"
    return account + "."


def _describe_numeric(known: NumericInput, spec: DesignSpec) -> str:
    factors = spec.numerics.values()
    marker = next((f.name for f in factors if f.columns == [Missing(known.column)]), None)
    median = count(known.typical)
    account = f"{known.column}: {known.n_missing:,} missing, "
    if known.column in spec.shifted:
        return f"{account}predicted as the median {median} plus {marker}."
    return f"{account}filled with the median {median}" + (
        f" and marked by {marker}." if marker else "."
    )
