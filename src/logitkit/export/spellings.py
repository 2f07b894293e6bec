"""The ways of writing each label that an export knows, since it cannot tidy text as Python does."""

from collections.abc import Iterator
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np

from logitkit.data.columns import TRUTHS, Labels
from logitkit.data.labels import canonical_number, missing_markers, truth
from logitkit.data.number_text import FROM_FULL_WIDTH
from logitkit.features.inputs import MISSING_LEVEL, LabelInput, LevelFinder

MISSING = -1
_TO_FULL_WIDTH = {ord(narrow): wide for wide, narrow in FROM_FULL_WIDTH.items()}
_TO_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


class Spellings(NamedTuple):
    """A value is read as a number, as trimmed text, or as that in lower case, then looked up."""

    reading: Literal["number", "text", "lower"]
    levels: dict[str, int]


def spellings(known: LabelInput) -> Spellings:
    """Each level is the one that prediction in Python finds for that spelling."""
    labels = [*known.levels, *known.pooled]
    numbers = [number for label in labels if (number := canonical_number(label))]
    if known.kind == "number" and all(abs(float(number)) < 2**53 for number in numbers):
        return Spellings("number", _levels(known, numbers))
    is_flag = all(truth(level) is not None or level == MISSING_LEVEL for level in known.levels)
    written = [*labels, *missing_markers(known.kind), *TRUTHS, "0", "1", "0.0", "1.0"]
    forms = sorted({form for label in written for form in _forms(label)})
    if not (known.ignore_case or known.kind != "text" or is_flag):
        return Spellings("text", _levels(known, forms))
    # Some engines lower only ASCII.
    lowered = {form.lower(): form for form in forms} | {
        f.translate(_TO_ASCII_LOWER): f for f in forms
    }
    levels = _levels(known, list(lowered.values()))
    return Spellings("lower", {key: levels[own] for key, own in lowered.items() if own in levels})


def _forms(label: str) -> Iterator[str]:
    yield from (label, label.lower(), label.upper(), label.title(), label.casefold())
    yield normalize("NFD", label)
    if not label.isascii():
        yield from (label.translate(FROM_FULL_WIDTH), label.translate(_TO_FULL_WIDTH))
    if label.isdecimal():
        yield f"{label}.0"


def _levels(known: LabelInput, forms: list[str]) -> dict[str, int]:
    forms = sorted(set(forms))
    places = LevelFinder(known).places(Labels(known.column, np.arange(len(forms)), forms))
    return {form: place for form, place in zip(forms, places, strict=True) if place != known.unseen}
