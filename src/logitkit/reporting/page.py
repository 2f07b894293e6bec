"""`report`: draw the figures as inline SVG, and render the HTML template."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

import numpy as np
from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

from logitkit import plots
from logitkit._utils.files import PathLike, check_suffix, check_writable, replacing
from logitkit._utils.progress import announce
from logitkit.metrics.evaluation import IN_SAMPLE, evaluate_rows, score_sections
from logitkit.model import Model
from logitkit.model.cautions import all_checks
from logitkit.model.layout import Grid
from logitkit.model.summary import class_counts, summarise
from logitkit.options import ReadKeywords
from logitkit.plots.effects import MAX_TERMS, odds_ratio_rows, sample_rows
from logitkit.reporting.findings import columns_by_importance, findings

_MAX_EFFECTS = 12
_MAX_TABLE_ROWS = 2000
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "logitkit",
    "font.size": 9,
    "text.usetex": False,
}
_PERFORMANCE = {
    "ROC curve": (plots.plot_roc, "The nearer the top left, the better the ranking."),
    "Precision and recall": (plots.plot_precision_recall, "Dotted: the precision of guessing."),
    "Calibration": (plots.plot_calibration, "True probabilities lie on the diagonal."),
    "Kolmogorov-Smirnov": (plots.plot_ks, "How far each threshold sets events apart."),
    "Lift": (plots.plot_lift, "Each tenth's event rate, over the overall rate."),
    "Confusion matrix": (plots.plot_confusion, "The diagonal holds the right predictions."),
}


def report(model: Model, data: Any, path: PathLike, **read_options: Unpack[ReadKeywords]) -> None:
    """Write an HTML report that explains a model and evaluates it on a table.

    The report has the main findings in plain words, the checks, the odds ratios, each predictor's
    partial dependence, measures and plots of performance, and how the model was fitted. It is one
    file, which needs no network.

    Parameters
    ----------
    model : Model
        A model from `fit` or `load`.
    data : path or DataFrame
        A table with the model's columns and its target: the training data, or new rows.
    path : str or path-like
        The file to write, ending in ``.html`` or ``.htm``.
    **read_options
        Options for reading `data`, as in `fit`, such as `delimiter`.

    Examples
    --------
    >>> from pathlib import Path
    >>> model = logitkit.fit("examples/credit.csv", "Status ~ Age + Records", positive="bad")
    >>> logitkit.report(model, "examples/credit.csv", "report.html")
    >>> "<h2>Odds ratios</h2>" in Path("report.html").read_text("utf-8")
    True
    """
    check_suffix(path, ".html", ".htm")
    check_writable(path)
    evaluation = evaluate_rows(model, data, **read_options)
    announce("Drawing the report")
    columns = columns_by_importance(model, sample_rows(evaluation.rows))
    n_terms = len(odds_ratio_rows(model))
    title, *sections = summarise(model.record, model.coefficients(), _MAX_TABLE_ROWS)
    sections = [each for each in sections if each.heading != "Checks"]  # They lead the page.
    if (
        evaluation.scores["basis"] != IN_SAMPLE
        or evaluation.scores["n"] != model.record.statistics.n
    ):
        totals = evaluation.predictions.confusion.sum(axis=1).tolist()
        counts = class_counts(model.record, evaluation.scores["n"], totals)
        title = title._replace(parts=[f"Judged on {counts}", f"Fitted to {title.parts[0]}"])
        if model.record.is_from_estimator:
            title = title._replace(parts=title.parts[:1])
    fitting = []
    if model.record.loss_curve:
        loss_curve = _svg(partial(plots.plot_loss, model))
        fitting.append(("Convergence", loss_curve, "The objective at each step."))
    if model.record.search is not None:
        chosen = "Dotted: the chosen penalty."
        fitting[:0] = [
            ("Penalty path", _svg(partial(plots.plot_path, model)), chosen),
            ("Choice of penalty", _svg(partial(plots.plot_cross_validation, model)), chosen),
        ]
    is_table = [s.heading != "Selection" and isinstance(s.parts[0], Grid) for s in sections]
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True)
    page = environment.get_template("report.html").render(
        title=title,
        checks=all_checks(model.record),
        findings=list(findings(model, evaluation, columns)),
        forest=n_terms
        and _svg(partial(plots.plot_odds_ratios, model, evaluation), 6.2, 0.7 + 0.2 * n_terms),
        references=[
            f"{name} with {level!r}"
            for name, level in model.record.spec.references.items()
            if name in columns[:MAX_TERMS]
        ],
        has_odds_ratios=model.record.model_type.supports("odds ratios"),
        is_cut_short=n_terms == MAX_TERMS,
        tables=[s for s, flag in zip(sections, is_table, strict=True) if flag or not s.heading],
        effects=[
            (name, _svg(partial(plots.plot_effect, model, evaluation, name), height=2.3), "")
            for name in columns[:_MAX_EFFECTS]
        ],
        n_other_effects=max(len(columns) - _MAX_EFFECTS, 0),
        scores=score_sections(evaluation.scores, model.record.roles.cluster is not None),
        notices=evaluation.notices,
        performance=[
            (name, _svg(partial(draw, model, evaluation)), hint)
            for name, (draw, hint) in _PERFORMANCE.items()
        ],
        fitting=fitting,
        accounts=[s for s, flag in zip(sections, is_table, strict=True) if s.heading and not flag],
    )
    with replacing(path) as file:
        file.write(page.encode())


def _svg(draw: Callable[..., object], width: float = 3.4, height: float = 2.9) -> Markup:
    """Draw a figure as SVG. Its text is escaped, and left to the browser, which has more fonts."""
    with rc_context(_STYLE), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure = Figure((width, height), layout="constrained")
        text = io.StringIO()
        draw(ax=figure.subplots())
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
