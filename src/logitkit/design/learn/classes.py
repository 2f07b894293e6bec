"""The column to predict: its classes, their order, and which is the event."""

import re

import numpy as np
import polars as pl

from logitkit._utils.arrays import Floats
from logitkit._utils.errors import InputError, listing
from logitkit.columns.categorical import read_categorical
from logitkit.columns.raw import RawColumn
from logitkit.columns.types import (
    TRUTHS,
    CategoricalColumn,
    Column,
    LabelKind,
    numbers_if_numeric,
    probe,
)
from logitkit.design.learn.strays import check_classes
from logitkit.design.spec.target import Target, find_class
from logitkit.options import MAX_CLASSES, FitOptions, Label, split_commas

# Numbers with more distinct values than this are measurements, unless they look like class codes.
_FEW_VALUES = 20
_NEGATIONS = ("not", "no", "non", "不", "未", "非", "无")


def read_target(cells: RawColumn, options: FitOptions) -> CategoricalColumn:
    if probe(cells).n_unique() > _FEW_VALUES:
        distinct = cells.n_distinct
        if distinct > min(MAX_CLASSES, cells.n_rows / 2):
            raise _not_classes(cells, distinct)
    if cells.series.dtype == pl.String and cells.name not in options.categorical:
        numbers_if_numeric(cells)  # A stray word must not become a class.
    column = read_categorical(cells, options.case, is_target=True)
    if column.kind == "text" and len(column.levels) > 2 and cells.name in column.levels:
        row = int(np.argmax(column.codes == column.levels.index(cells.name)))
        raise InputError(f"{cells.where(row)}, like a repeated header. Remove that row.")
    return column


def missing_as_written(cells: RawColumn, column: Column) -> set[str]:
    """The markers that were taken as missing, since one of them may be meant as a class."""
    if column.missing is None or cells.series.dtype.is_numeric():
        return set()
    written = cells.series.filter(column.missing).drop_nulls().cast(pl.String).str.strip_chars()
    return set(written.unique()) - {""}


def choose_classes(
    cells: RawColumn,
    column: CategoricalColumn,
    totals: Floats,
    counts: Floats,
    options: FitOptions,
    is_expression: bool,
    notes: list[str],
    names: list[str],
) -> tuple[Target, list[int], bool]:
    """From each label's weight and rows, return the target and each label's class number.

    Also return whether nothing but their order chose the event.
    """
    present = np.flatnonzero(totals).tolist()
    labels = [column.levels[index] for index in present]
    if len(labels) < 2:
        raise InputError(
            f"The target {column.name!r} has only one class, {labels[0]!r}, in the rows used. "
            + " ".join(["A fit needs rows of at least two.", *notes])
        )
    is_continuous = cells.series.dtype != pl.Enum and _is_continuous(
        column, labels, counts, options
    )
    if len(labels) <= (3 if is_continuous else MAX_CLASSES):  # A third value may be an average.
        check_classes(cells, column, counts, [own for own in names if own != column.name], options)
    if is_continuous or len(labels) > MAX_CLASSES:
        raise _not_classes(cells, len(labels))
    ranks, is_guess = _class_order(cells, labels, column.kind, options), False
    if len(labels) == 2:
        event = _named_event(labels, column.kind, options, ranks[1])
        if event is None:
            said = _plain_event(labels, column.kind)
            if cells.value_codes is not None:  # Surveys code 1 for yes and 2 for no.
                said = 1 if set(cells.coded().drop_nulls().unique()) == {0, 1} else said
                event, is_guess = (1, True) if said is None else (said, False)
            else:
                event = 1 if _has_declared_order(cells, labels, column.kind) else said
                # The order of an unordered category may be just that of its first rows.
                is_guess = event is None or (said == 0 and event == 1 and not cells.ordered)
            is_guess &= options.multiclass != "ordinal"
        ranks = ranks if event is None else [1 - event, event]
    order = [present[index] for index in ranks]
    indices = [order.index(old) if old in order else -1 for old in range(len(column.levels))]
    classes = _typed([column.levels[old] for old in order], column.kind, cells.series.dtype)
    target = Target(column.name, is_expression, column.kind, classes, totals[order].tolist())
    return target, indices, is_guess


def counted_target(name: str, is_expression: bool, totals: Floats) -> Target:
    if not totals.all():
        found = "no events" if totals[0] else "nothing but events"
        raise InputError(f"{name!r} counts {found}. A fit needs both events and failures.")
    return Target(name, is_expression, "number", [0, 1], totals.tolist())


def _is_continuous(
    column: CategoricalColumn, labels: list[str], counts: Floats, options: FitOptions
) -> bool:
    if column.kind != "number" or len(labels) == 2 or column.name in options.categorical:
        return False
    values = np.array(labels, dtype=float)
    rarest = counts[counts > 0].min()
    if len(labels) <= _FEW_VALUES:
        is_whole = (values == values.round()).all()
        are_shares = 0 <= values.min() < values.max() <= 1
        return not (is_whole or (rarest >= 5 and not are_shares) or options.multiclass == "ordinal")
    return not (values[0] in (0, 1) and (np.diff(values) == 1).all() and rarest >= 5)


def _not_classes(cells: RawColumn, distinct: int) -> InputError:
    name = cells.name
    middle = cells.series.cast(pl.Float64, strict=False).median()
    cut = f"{middle:.3g}" if isinstance(middle, float) else 10
    remedy = (
        "name it in categorical" if distinct <= MAX_CLASSES else f"merge them to {MAX_CLASSES:,}"
    )
    return InputError(
        f"The target {name!r} has {distinct:,} distinct values, so it looks continuous or like an "
        "identifier, and logistic regression predicts classes. Choose another target, or split "
        f"this one with a formula like 'I(`{name}` > {cut}) ~ .'. If they are classes, {remedy}. "
        "If they count events, set trials."
    )


def _class_order(
    cells: RawColumn, labels: list[str], kind: LabelKind, options: FitOptions
) -> list[int]:
    """`labels` come in their declared order, if they have one, and otherwise sorted."""
    order = list(range(len(labels)))
    if options.order:
        named = split_commas(options.order, labels)
        order = [find_class("order", label, labels, kind) for label in named]
        if sorted(order) != list(range(len(labels))):
            raise InputError(f"order must name each class once: {listing(labels, 20)}.")
    elif options.multiclass not in ("ordinal", "cascade") or not cells.ordered:
        if options.multiclass == "ordinal" and kind == "text" and len(labels) > 2:
            raise InputError(
                f"The labels of {cells.name!r} are text, so their ranks are unknown. "
                f"Set order to {listing(labels, 20)}, arranged from lowest to highest."
            )
        keys = {
            "number": lambda index: float(labels[index]),
            "yes_no": lambda index: TRUTHS[labels[index].casefold()],
            "text": labels.__getitem__,
        }
        order.sort(key=keys[kind])  # type: ignore[call-overload]
    if options.positive is not None and len(labels) > 2:
        raise InputError(
            f"positive picks one of two classes, but {cells.name!r} has {len(labels)}: "
            f"{listing(labels)}. Remove it, or set one class against the rest with a formula "
            f'like "I(`{cells.name}` == {options.positive!r}) ~ .".'
        )
    return order


def _named_event(labels: list[str], kind: LabelKind, options: FitOptions, last: int) -> int | None:
    chosen = {last} if options.order else set()
    if options.positive is not None:
        chosen.add(find_class("positive", options.positive, labels, kind))
    if options.reference is not None:
        chosen.add(1 - find_class("reference", options.reference, labels, kind))
    if len(chosen) > 1:
        raise InputError("positive, reference and order disagree on the event. Give only one.")
    return chosen.pop() if chosen else None


def _has_declared_order(cells: RawColumn, labels: list[str], kind: LabelKind) -> bool:
    """An unordered category that is merely sorted was most likely converted, not declared."""
    is_sorted = labels == sorted(labels, key=float if kind == "number" else str)
    return cells.series.dtype == pl.Enum and (cells.ordered or not is_sorted)


def _plain_event(labels: list[str], kind: LabelKind) -> int | None:
    if kind == "number":
        values = [*map(float, labels)]
        return values.index(1) if set(values) in ({0, 1}, {-1, 1}) else None
    words = [re.sub(r"[\W_]", "", label).casefold() for label in labels]
    for event in 1, 0:
        own, other = words[event], words[1 - event]
        # One letter alone says little: F may be female.
        is_said = TRUTHS.get(own) == 1 and (kind == "yes_no" or len(own) > 1)
        if is_said or other in ("no", "false", *(prefix + own for prefix in _NEGATIONS)):
            return event
    return None


def _typed(labels: list[str], kind: LabelKind, dtype: pl.DataType) -> list[Label]:
    if dtype == pl.Boolean:
        return [label == "True" for label in labels]
    if kind != "number":
        return list(labels)
    are_whole = all(label.lstrip("-").isdigit() and len(label) < 19 for label in labels)
    return [int(label) if are_whole else float(label) for label in labels]
