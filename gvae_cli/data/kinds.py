"""What kind of attribute a column is, which of its values are mistakes, and whether it should get a dial."""

import re
import shlex
from collections.abc import Collection
from typing import Literal

import numpy as np

from gvae_cli.core.dial import TRUTH
from gvae_cli.core.errors import UserError, some
from gvae_cli.data.column import Column
from gvae_cli.data.words import folded, meaning, side_named, words_in

MOST_CODES = 10
CLASSES = {"class", "classid", "category", "code", "type", "group", "species", "cluster", "digit", "stage", "grade"}
MEASURES = {"age", "year", "years", "month", "months", "week", "weeks", "day", "days", "hour", "hours", "time"}
MEASURES |= {"weight", "height", "width", "length", "size", "area", "volume", "angle", "dose", "bmi", "temperature"}
MEASURES |= {"count", "score", "percent", "kg", "cm", "mm", "mg"}
SUBJECTS = {"patient", "subject", "person", "participant", "donor", "volunteer", "individual", "identity", "pid"}
SUBJECTS |= {"patientid", "subjectid", "personid", "mrn", "case", "pt", "physician", "doctor", "accession"}
UNITS_OF_STUDY = {"animal", "mouse", "rat", "slide", "sample", "specimen", "user", "well", "plate"}
SERIALS = {"id", "uid", "uuid", "no", "nr", "num", "number", "code", "name"}
OTHER_SIDES = {"dev": "validation", "holdout": "test", "held out": "test", "held-out": "test", "heldout": "test"}
GAP, RARE, FEWEST = 2, 0.01, 20
"""An outlier lies this many of the others' ranges beyond them, in at most this share of at least this many rows."""


def is_identifier(name: str, values: Collection[str] = ()) -> bool:
    """As `Patient ID`, `subject` or `slide_id`, and not `ClassId`. `animal` is one if its `values` are numbered."""
    words = words_in(name)
    rest, last = set(words) - SERIALS, (words or [""])[-1]
    if rest and rest <= UNITS_OF_STUDY and len(values) and all(re.search(r"\d", each) or not each for each in values):
        return True
    is_serial = last in ("id", "uid") or (last in SERIALS and bool(rest & SUBJECTS))
    return bool(rest and rest <= SUBJECTS) or (is_serial and not rest & {"label", *CLASSES})


def is_date(name: str, values: Collection[str] = ()) -> bool:
    dated = bool(len(values)) and all(re.match(r"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}", each) for each in values)
    return dated or bool({"date", "dob", "birthday", "birthdate", "timestamp"} & set(words_in(name)))


def kind_of(name: str, values: np.ndarray) -> Literal["classes", "continuous", "unsure"]:
    """Of numbers, with no NaN. Codes are small or consecutive, unless the column's name tells."""
    distinct, words = np.unique(values), set(words_in(name))
    if len(distinct) <= 2 or is_identifier(name):
        return "classes"
    if (distinct % 1).any() or (words & MEASURES and not words & CLASSES):
        return "continuous"
    dense = distinct[-1] - distinct[0] < 1.25 * len(distinct)
    if words & CLASSES - {"grade"} or (len(distinct) <= MOST_CODES and (dense or np.abs(distinct).max() <= MOST_CODES)):
        return "classes"
    if dense and distinct[0] in (0, 1) and len(distinct) < len(values):
        return "classes" if words & {"label", "labels"} else "unsure"
    return "continuous"


def unsure(name: str, values: np.ndarray) -> str:
    return (
        f"its whole numbers from {np.nanmin(values):g} to {np.nanmax(values):g} could be class codes or amounts. "
        f"Pass --type {name}=categorical or --type {name}=continuous"
    )


def outliers(values: np.ndarray) -> np.ndarray:
    """Where a value is a typing slip, or a code such as −999 for a missing one. NaN is neither."""
    found, known = np.zeros(len(values), bool), values[~np.isnan(values)]
    nines = [each for each in np.unique(known[np.abs(known) >= 99]) if re.fullmatch(r"-?9+", f"{each:.15g}")]
    rest = np.sort(known[~np.isin(known, nines)])
    if len(known) < FEWEST or 2 * len(rest) < len(known):
        return found
    few = max(1, int(RARE * len(known)))
    low, high = rest[few], rest[-1 - few]
    if (span := high - low) <= 0:
        return found
    for each in np.sort(known[known > high]):  # A long tail has no gap.
        high = each if each - high <= GAP * max(span, high - low) else high
    for each in np.sort(known[known < low])[::-1]:
        low = each if low - each <= GAP * max(span, high - low) else low
    return (values < low) | (values > high)


def why_no_dial(name: str, column: Column) -> str | None:
    """Why a column that was not asked for is no attribute."""
    known = column.values[~np.isnan(column.values)]
    distinct = np.unique(known)
    if len(distinct) < 2:
        blanks = " If a blank means no, write that." * (len(known) < len(column.values))
        return f"it has only one value.{blanks}" if len(distinct) else "it is empty."
    is_answer = column.classes == ("false", "true") or "control" in map(folded, column.classes)
    if is_identifier(name, column.classes) and not is_answer:
        return "it names subjects or samples."
    if is_date(name, column.classes):
        return "it holds dates."
    if column.is_names:
        return "it holds names or notes rather than classes."
    if words_in(name) in (["fold"], ["kfold"]):
        return "it numbers folds."
    return None


def sides_in(name: str, texts: Collection[str], named: bool, tested: Collection[str] = ()) -> dict[str, str] | None:
    """Value → split, if this column says which examples are for training and which for testing."""
    if named and tested:
        return {text: "test" if meaning(text) in map(meaning, tested) else "train" for text in texts}
    sides = {text: side_named(text) or OTHER_SIDES.get(folded(text)) for text in texts}
    words = words_in(name)
    if words[:1] in (["is"], ["in"]) and (side := side_named(name)) and all(folded(text) in TRUTH for text in texts):
        sides = {text: side if TRUTH[folded(text)] else "test" if side == "train" else "train" for text in texts}
    found = {text: side for text, side in sides.items() if side}
    if len(found) == len(sides) and (named or len(set(found.values())) > 1):
        return found
    if named or (words in (["split"], ["partition"]) and len(texts) > 1):
        others = sorted(set(texts) - set(found))
        remedy = "" if named else """; or ignore it with --opt 'data.split_column=""'"""
        raise UserError(
            f"The column '{name}' {'is to give the' if named else 'looks like a'} split, but holds {some(others, 6)}. "
            f"Say which to hold out, as in --split-column {shlex.quote(f'{name}={others[-1]}')}; "
            f"or write train, val or test in it{remedy}."
        )
    return None
