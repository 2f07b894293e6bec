"""The results of `evaluate` as sections of text and tables."""

from typing import Any

from logitkit.errors import counted
from logitkit.model.layout import Grid, Section
from logitkit.model.summary import MEASURE_NAMES


def score_sections(
    scores: dict[str, Any], is_clustered: bool, with_confusion: bool = False
) -> list[Section]:
    rows = [
        [label, f"{scores[name]:z.4f}"]
        for name, label in MEASURE_NAMES.items()
        if scores.get(name) is not None
    ]
    parts: list[str | Grid] = [Grid(["measure", scores["basis"]], rows)]
    if scores["auc_ci_low"] is not None:
        parts.append(
            f"The AUC's interval is {scores['auc_ci_low']:.4f} to {scores['auc_ci_high']:.4f}."
        )
    elif is_clustered:
        parts.append("The AUC has no interval, since the rows are in clusters.")
    if scores["auc_error"]:
        parts.append(f"Ranks are sketched, so the AUC may be off by {scores['auc_error']:.0e}.")
    if "by_class" in scores:
        parts.append(
            "AUC, precision and the like are means over the classes, each against the rest."
        )
    else:
        threshold = 0.5 if scores["threshold"] is None else scores["threshold"]
        parts.append(
            f"{scores['classes'][1]!r} is predicted above a probability of {threshold:.4g}."
        )
    sections = [Section(f"Scores on {counted(scores['n'], 'row')} ({scores['basis']})", parts)]
    if with_confusion and len(names := list(map(str, scores["classes"]))) <= 20:
        counts = zip(names, scores["confusion_matrix"], strict=True)
        cells = [[name, *(f"{count:,.0f}" for count in row)] for name, row in counts]
        sections.append(Section("Predicted classes", [Grid(["observed", *names], cells)]))
    return sections
