"""List the spellings of each level, since an export cannot normalise text as Python does."""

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
TRIMMED = " \t\n\r\u00a0\u3000"  # The most white space that any engine trims.
_TIME = re.compile(r"(?:(\d{4}-\d\d-\d\d)[T ])?(\d\d:\d\d)(:\d\d)?(?:\.0+)?")
_TO_FULL_WIDTH = {ord(narrow): wide for wide, narrow in FROM_FULL_WIDTH.items()}
_TO_WIDE_PUNCTUATION = {c: wide for c, wide in _TO_FULL_WIDTH.items() if not chr(c).isalnum()}
_TO_ASCII_LOWER = {code: code + 32 for code in range(ord("A"), ord("Z") + 1)}


class Spellings(NamedTuple):
    """How to read a raw value (as a number, trimmed text or lower case), and its level's index."""

    reading: Literal["number", "text", "lower"]
    levels: dict[str, int]


def spellings(variable: CategoricalInput) -> Spellings:
    """Map each likely spelling to the level that prediction in Python would give it."""
    labels = [*variable.levels, *variable.pooled]
    numbers = [number for label in labels if (number := canonical_number(label))]
    are_long_codes = all(n.isdecimal() for n in numbers) and any(int(n) > 2**53 for n in numbers)
    if variable.kind == "number" and not are_long_codes:
        numbers += filter(None, map(canonical_number, variable.missing_values))
        return Spellings("number", _with_aliases(_level_indices(variable, numbers), _via_float32))
    is_boolean = all(
        truth(level) is not None or level == MISSING_LEVEL for level in variable.levels
    )
    written = [*labels, *missing_markers(variable.kind), *variable.missing_values]
    written += [*TRUTHS, "0", "1", "0.0", "1.0"]
    variants = [variant for label in written for variant in _variants(label)]
    variants += [variant for text in variable.spellings for variant in (text, text.strip(TRIMMED))]
    levels = _with_aliases(_level_indices(variable, variants), _via_database_type)
    if not (variable.ignore_case or variable.kind != "text" or is_boolean):
        return Spellings("text", levels)
    # Engines differ in how they lower what is not ASCII.
    lowerings = str.lower, lambda text: text.translate(_TO_ASCII_LOWER), _lower_by_letter
    return Spellings("lower", {lower(text): i for text, i in levels.items() for lower in lowerings})


def _lower_by_letter(text: str) -> str:
    return "".join(letter.lower()[0] for letter in text)


def _variants(label: str) -> Iterator[str]:
    yield from (label, label.lower(), label.upper(), label.title(), label.casefold())
    yield normalize("NFD", label)
    if not label.isascii():
        yield (narrow := label.translate(FROM_FULL_WIDTH))
        yield from (narrow.translate(_TO_FULL_WIDTH), narrow.translate(_TO_WIDE_PUNCTUATION))
    if label.isdecimal():
        yield f"{label}.0"


def _with_aliases(levels: dict[str, int], alias: Callable[[str], str]) -> dict[str, int]:
    """Add what a database may have made of each spelling, where that is not ambiguous."""
    by_alias = defaultdict(set)
    for text, level in levels.items():
        by_alias[alias(text)].add(level)
    return levels | {
        text: matches.pop()
        for text, matches in by_alias.items()
        if len(matches) == 1 and text not in levels
    }


def _via_float32(number: str) -> str:
    """Return the number as it reads after being stored in single precision."""
    single = np.float32(np.clip(value := float(number), -1e38, 1e38))
    return repr(float(single)) if float(str(single)) == value != float(single) else number


def _via_database_type(text: str) -> str:
    """Return the text as it reads after a database has stored it as an integer or a time."""
    if re.fullmatch("0[0-9]+", text):
        return str(int(text))
    if time := _TIME.fullmatch(text):
        day, minute, seconds = time.groups()
        return f"{day + ' ' if day else ''}{minute}{seconds or ':00'}"
    return text


def _level_indices(variable: CategoricalInput, variants: list[str]) -> dict[str, int]:
    variants = sorted(set(variants))
    column = CategoricalColumn(variable.column, np.arange(len(variants)), variants)
    pairs = zip(variants, LevelFinder(variable).indices(column), strict=True)
    return {variant: index for variant, index in pairs if index != variable.unseen}
