"""Read the target column: find its classes, their order, and which one is the event."""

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
    sample_values,
)
from logitkit.design.learn.target_checks import check_classes
from logitkit.design.spec.target import Target, find_class
from logitkit.options import MAX_CLASSES, FitOptions, Label, split_commas

# Numbers with more distinct values than this are measurements, unless they look like class codes.
_FEW_VALUES = 20
_NEGATIONS = ("not", "no", "non", "不", "未", "非", "无")


def read_target(raw: RawColumn, options: FitOptions) -> CategoricalColumn:
    if sample_values(raw).n_unique() > _FEW_VALUES:
        distinct = raw.n_distinct
        if distinct > min(MAX_CLASSES, raw.n_rows / 2):
            raise _continuous_target_error(raw, distinct)
    if raw.series.dtype == pl.String and raw.name not in options.categorical:
        numbers_if_numeric(raw)  # A stray word must not become a class.
    column = read_categorical(raw, options.case, is_target=True)
    if column.kind == "text" and len(column.levels) > 2 and raw.name in column.levels:
        row = int(np.argmax(column.codes == column.levels.index(raw.name)))
        raise InputError(f"{raw.where(row)}, like a repeated header. Remove that row.")
    return column


def missing_as_written(raw: RawColumn, column: Column) -> set[str]:
    """Return the markers that were read as missing, since one may have been meant as a class."""
    if column.missing is None or raw.series.dtype.is_numeric():
        return set()
    written = raw.series.filter(column.missing).drop_nulls().cast(pl.String).str.strip_chars()
    return set(written.unique()) - {""}


def choose_classes(
    raw: RawColumn,
    column: CategoricalColumn,
    totals: Floats,
    counts: Floats,
    options: FitOptions,
    is_expression: bool,
    notes: list[str],
    names: list[str],
) -> tuple[Target, list[int], bool]:
    """Return the target and each level's class index, from its weight `totals` and row `counts`.

    Also return whether the event is a guess, based only on the order of the levels.
    """
    present = np.flatnonzero(totals).tolist()
    levels = [column.levels[index] for index in present]
    if len(levels) < 2:
        raise InputError(
            f"The target {column.name!r} has only one class, {levels[0]!r}, in the rows used. "
            + " ".join(["A fit needs rows of at least two.", *notes])
        )
    is_enum = raw.series.dtype == pl.Enum
    is_continuous = not is_enum and _is_continuous(column, levels, counts, options)
    if len(levels) <= (3 if is_continuous else MAX_CLASSES):  # A third value may be an average.
        check_classes(raw, column, counts, [name for name in names if name != column.name], options)
    if is_continuous or len(levels) > MAX_CLASSES:
        raise _continuous_target_error(raw, len(levels))
    ranks, is_guess = _class_order(raw, levels, column.kind, options), False
    if len(levels) == 2:
        event = _named_event(levels, column.kind, options, ranks[1])
        if event is None:
            implied = _implied_event(levels, column.kind)
            if raw.value_codes is not None:  # Surveys code 1 for yes and 2 for no.
                implied = 1 if set(raw.coded().drop_nulls().unique()) == {0, 1} else implied
                event, is_guess = (1, True) if implied is None else (implied, False)
            else:
                event = 1 if _has_declared_order(raw, levels, column.kind) else implied
                # The order of an unordered category may be just that of its first rows.
                is_guess = event is None or (implied == 0 and event == 1 and not raw.ordered)
            is_guess &= options.multiclass != "ordinal"
        ranks = ranks if event is None else [1 - event, event]
    order = [present[index] for index in ranks]
    indices = [order.index(old) if old in order else -1 for old in range(len(column.levels))]
    classes = _typed([column.levels[old] for old in order], column.kind, raw.series.dtype)
    target = Target(column.name, is_expression, column.kind, classes, totals[order].tolist())
    return target, indices, is_guess


def binomial_target(name: str, is_expression: bool, totals: Floats) -> Target:
    if not totals.all():
        found = "no events" if totals[0] else "nothing but events"
        raise InputError(f"{name!r} counts {found}. A fit needs both events and failures.")
    return Target(name, is_expression, "number", [0, 1], totals.tolist())


def _is_continuous(
    column: CategoricalColumn, levels: list[str], counts: Floats, options: FitOptions
) -> bool:
    if column.kind != "number" or len(levels) == 2 or column.name in options.categorical:
        return False
    values = np.array(levels, dtype=float)
    rarest = counts[counts > 0].min()
    if len(levels) <= _FEW_VALUES:
        is_whole = (values == values.round()).all()
        are_shares = 0 <= values.min() < values.max() <= 1
        return not (is_whole or (rarest >= 5 and not are_shares) or options.multiclass == "ordinal")
    return not (values[0] in (0, 1) and (np.diff(values) == 1).all() and rarest >= 5)


def _continuous_target_error(raw: RawColumn, distinct: int) -> InputError:
    name = raw.name
    middle = raw.series.cast(pl.Float64, strict=False).median()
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
    raw: RawColumn, levels: list[str], kind: LabelKind, options: FitOptions
) -> list[int]:
    """Order the classes. `levels` are in their declared order if any, and otherwise sorted."""
    order = list(range(len(levels)))
    if options.order:
        named = split_commas(options.order, levels)
        order = [find_class("order", label, levels, kind) for label in named]
        if sorted(order) != list(range(len(levels))):
            raise InputError(f"order must name each class once: {listing(levels, 20)}.")
    elif options.multiclass not in ("ordinal", "cascade") or not raw.ordered:
        if options.multiclass == "ordinal" and kind == "text" and len(levels) > 2:
            raise InputError(
                f"The labels of {raw.name!r} are text, so their ranks are unknown. "
                f"Set order to {listing(levels, 20)}, arranged from lowest to highest."
            )
        keys = {
            "number": lambda index: float(levels[index]),
            "yes_no": lambda index: TRUTHS[levels[index].casefold()],
            "text": levels.__getitem__,
        }
        order.sort(key=keys[kind])  # type: ignore[call-overload]
    if options.positive is not None and len(levels) > 2:
        raise InputError(
            f"positive picks one of two classes, but {raw.name!r} has {len(levels)}: "
            f"{listing(levels)}. Remove it, or set one class against the rest with a formula "
            f'like "I(`{raw.name}` == {options.positive!r}) ~ .".'
        )
    return order


def _named_event(levels: list[str], kind: LabelKind, options: FitOptions, last: int) -> int | None:
    chosen = {last} if options.order else set()
    if options.positive is not None:
        chosen.add(find_class("positive", options.positive, levels, kind))
    if options.reference is not None:
        chosen.add(1 - find_class("reference", options.reference, levels, kind))
    if len(chosen) > 1:
        raise InputError("positive, reference and order disagree on the event. Give only one.")
    return chosen.pop() if chosen else None


def _has_declared_order(raw: RawColumn, levels: list[str], kind: LabelKind) -> bool:
    """An unordered category that is merely sorted was most likely converted, not declared."""
    is_sorted = levels == sorted(levels, key=float if kind == "number" else str)
    return raw.series.dtype == pl.Enum and (raw.ordered or not is_sorted)


def _implied_event(levels: list[str], kind: LabelKind) -> int | None:
    if kind == "number":
        values = [*map(float, levels)]
        return values.index(1) if set(values) in ({0, 1}, {-1, 1}) else None
    words = [re.sub(r"[\W_]", "", label).casefold() for label in levels]
    for event in 1, 0:
        word, other = words[event], words[1 - event]
        # One letter alone says little: F may be female.
        is_yes = TRUTHS.get(word) == 1 and (kind == "yes_no" or len(word) > 1)
        if is_yes or other in ("no", "false", *(prefix + word for prefix in _NEGATIONS)):
            return event
    return None


def _typed(levels: list[str], kind: LabelKind, dtype: pl.DataType) -> list[Label]:
    if dtype == pl.Boolean:
        return [label == "True" for label in levels]
    if kind != "number":
        return list(levels)
    are_whole = all(label.lstrip("-").isdigit() and len(label) < 19 for label in levels)
    return [int(label) if are_whole else float(label) for label in levels]
