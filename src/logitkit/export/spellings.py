"""The ways of writing each label that an export knows, since it cannot tidy text as Python does."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple
from unicodedata import normalize

import numpy as np

from logitkit.columns.categorical import canonical_number, missing_markers, truth
from logitkit.columns.number_text import FROM_FULL_WIDTH
from logitkit.columns.types import TRUTHS, CategoricalColumn
from logitkit.design.spec.inputs import MISSING_LEVEL, CategoricalInput, LevelFinder

MISSING = -1
TRIMMED = " \t\n\r\u00a0\u3000"  # By the engines that trim the most.
_MOMENT = re.compile(r"(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d:\d\d)(:\d\d)?(?:\.0+)?")
_TO_FULL_WIDTH = {ord(narrow): wide for wide, narrow in FROM_FULL_WIDTH.items()}
_TO_WIDE_PUNCTUATION = {at: wide for at, wide in _TO_FULL_WIDTH.items() if not chr(at).isalnum()}
_TO_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


class Spellings(NamedTuple):
    """A value is read as a number, as trimmed text, or as that in lower case, then looked up."""

    reading: Literal["number", "text", "lower"]
    levels: dict[str, int]


def spellings(known: CategoricalInput) -> Spellings:
    """Each level is the one that prediction in Python finds for that spelling."""
    labels = [*known.levels, *known.pooled]
    numbers = [number for label in labels if (number := canonical_number(label))]
    are_long_codes = all(n.isdecimal() for n in numbers) and any(int(n) > 2**53 for n in numbers)
    if known.kind == "number" and not are_long_codes:
        numbers += filter(None, map(canonical_number, known.missing_values))
        return Spellings("number", _with_aliases(_levels(known, numbers), _widened))
    is_flag = all(truth(level) is not None or level == MISSING_LEVEL for level in known.levels)
    written = [
        *labels,
        *missing_markers(known.kind),
        *known.missing_values,
        *TRUTHS,
        "0",
        "1",
        "0.0",
        "1.0",
    ]
    forms = [form for label in written for form in _forms(label)]
    forms += [form for own in known.spellings for form in (own, own.strip(TRIMMED))]
    levels = _with_aliases(_levels(known, forms), _retyped)
    if not (known.ignore_case or known.kind != "text" or is_flag):
        return Spellings("text", levels)
    # Engines differ in how they lower what is not ASCII.
    builders = str.lower, lambda own: own.translate(_TO_ASCII_LOWER), _lower_by_letter
    return Spellings("lower", {lower(own): at for own, at in levels.items() for lower in builders})


def _lower_by_letter(text: str) -> str:
    return "".join(letter.lower()[0] for letter in text)


def _forms(label: str) -> Iterator[str]:
    yield from (label, label.lower(), label.upper(), label.title(), label.casefold())
    yield normalize("NFD", label)
    if not label.isascii():
        yield (narrow := label.translate(FROM_FULL_WIDTH))
        yield from (narrow.translate(_TO_FULL_WIDTH), narrow.translate(_TO_WIDE_PUNCTUATION))
    if label.isdecimal():
        yield f"{label}.0"


def _with_aliases(levels: dict[str, int], alias: Callable[[str], str]) -> dict[str, int]:
    """Add what a database may have made of each spelling, where that is not ambiguous."""
    found = defaultdict(set)
    for own, level in levels.items():
        found[alias(own)].add(level)
    return levels | {
        own: at.pop() for own, at in found.items() if len(at) == 1 and own not in levels
    }


def _widened(number: str) -> str:
    """From single precision."""
    single = np.float32(np.clip(value := float(number), -1e38, 1e38))
    return repr(float(single)) if float(str(single)) == value != float(single) else number


def _retyped(text: str) -> str:
    """A code that was read as a number, or a time that was read as one."""
    if re.fullmatch("0[0-9]+", text):
        return str(int(text))
    if moment := _MOMENT.fullmatch(text):
        day, minute, seconds = moment.groups()
        return f"{day + ' ' if day else ''}{minute}{seconds or ':00'}"
    return text


def _levels(known: CategoricalInput, forms: list[str]) -> dict[str, int]:
    forms = sorted(set(forms))
    indices = LevelFinder(known).indices(
        CategoricalColumn(known.column, np.arange(len(forms)), forms)
    )
    return {
        form: index for form, index in zip(forms, indices, strict=True) if index != known.unseen
    }
