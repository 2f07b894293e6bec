"""Draw the figures, and fill the page."""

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
from logitkit.metrics.evaluation import IN_SAMPLE, judge, score_sections
from logitkit.model import Model
from logitkit.model.cautions import all_checks
from logitkit.model.layout import Grid
from logitkit.model.summary import class_counts, summarise
from logitkit.options import ReadKeywords
from logitkit.plots.effects import MAX_TERMS, odds_ratio_rows, sampled
from logitkit.reporting.findings import by_influence, findings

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
    """Write one HTML file that needs no network, judging the model on `data`."""
    check_suffix(path, ".html", ".htm")
    check_writable(path)
    judged = judge(model, data, **read_options)
    announce("Drawing the report")
    columns = by_influence(model, sampled(judged.rows))
    n_terms = len(odds_ratio_rows(model))
    title, *sections = summarise(model.record, model.coefficients(), _MAX_TABLE_ROWS)
    sections = [each for each in sections if each.heading != "Checks"]  # They lead the page.
    if judged.scores["basis"] != IN_SAMPLE or judged.scores["n"] != model.record.statistics.n:
        totals = judged.predictions.confusion.sum(axis=1).tolist()
        counts = class_counts(model.record, judged.scores["n"], totals)
        title = title._replace(parts=[f"Judged on {counts}", f"Fitted to {title.parts[0]}"])
        if model.record.is_from_estimator:
            title = title._replace(parts=title.parts[:1])
    fitting = []
    if model.record.loss_curve:
        steps = _svg(partial(plots.plot_loss, model))
        fitting.append(("Convergence", steps, "The objective at each step."))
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
        findings=list(findings(model, judged, columns)),
        forest=n_terms
        and _svg(partial(plots.plot_odds_ratios, model, judged), 6.2, 0.7 + 0.2 * n_terms),
        references=[
            f"{name} with {level!r}"
            for name, level in model.record.spec.references.items()
            if name in columns[:MAX_TERMS]
        ],
        is_cut_short=n_terms == MAX_TERMS,
        tables=[s for s, flag in zip(sections, is_table, strict=True) if flag or not s.heading],
        effects=[
            (name, _svg(partial(plots.plot_effect, model, judged, name), height=2.3), "")
            for name in columns[:_MAX_EFFECTS]
        ],
        n_other_effects=max(len(columns) - _MAX_EFFECTS, 0),
        scores=score_sections(judged.scores, model.record.roles.cluster is not None),
        notices=judged.notices,
        performance=[
            (name, _svg(partial(draw, model, judged)), hint)
            for name, (draw, hint) in _PERFORMANCE.items()
        ],
        fitting=fitting,
        accounts=[s for s, flag in zip(sections, is_table, strict=True) if s.heading and not flag],
    )
    with replacing(path) as file:
        file.write(page.encode())


def _svg(draw: Callable[..., object], width: float = 3.4, height: float = 2.9) -> Markup:
    """Matplotlib escapes the text, and leaves it to the browser, which has fonts that it lacks."""
    with rc_context(_STYLE), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph|constrained_layout")
        figure = Figure((width, height), layout="constrained")
        text = io.StringIO()
        draw(ax=figure.subplots())
        figure.savefig(
            text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    return Markup(text.getvalue()[text.getvalue().index("<svg") :])
