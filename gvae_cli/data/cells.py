"""One column of one or more tables → labels."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gvae_cli.core.dial import TRUTH
from gvae_cli.core.errors import UserError, aloud, counted, some
from gvae_cli.data.column import Column
from gvae_cli.data.kinds import MOST_CODES, kind_of, outliers, unsure
from gvae_cli.data.tables import Table, fault
from gvae_cli.data.words import PLAIN, folded

UNIT = re.compile(r"([$€£¥]?)\s*([+-]?[\d.,'’ ]*\d)\s*(%|°\s?[CF]?|[$€£¥]|[^\W\d_]{1,8}[²³]?(?:/\w{1,4})?|)")
NO_TAGS = {"none", "no finding", "no findings", "nothing"}
MOST_TAGS = 64


def cells_of(tables: Sequence[Table], name: str) -> pd.DataFrame:
    """The cells that are not blank, by path and row: their `text`, and their `number`, `amount` and `unit` if any."""

    def read(table: Table) -> pd.DataFrame:
        text = table.cells[name]
        parts = text.map({each: UNIT.fullmatch(each.translate(PLAIN)) for each in text.unique()})
        units = parts.map(lambda match: match[1] + match[3] if match else "").astype(object)
        numbers = amounts = table.numbers(name)
        if units.any():
            amounts = table.numbers(name, parts.map(lambda match: match[2] if match else "").astype(object))
        found = pd.DataFrame({"text": text, "number": numbers, "amount": amounts, "unit": units})
        return found[~table.missing(name)]

    return pd.concat({str(table.path): read(table) for table in tables if name in table.cells})


def with_units(cells: pd.DataFrame, name: str, continuous: bool) -> pd.Series:
    """`40 kg` and `5%` are numbers, if all have one unit. `2a` and `2b` are classes."""
    units = cells["unit"][cells["unit"] != ""]
    if units.empty or (not continuous and 2 * cells["amount"].count() <= len(cells)):
        return cells["number"]
    odd = units[units.map(str.casefold) != units.mode().iloc[0].casefold()]
    if odd.empty and units.iloc[0] == "%" and len(bare := cells["number"][cells["number"].between(0, 1, "neither")]):
        odd = bare
    if odd.empty:
        return (
            cells["amount"] if continuous or 2 * len(units) > len(cells) or len(units.iloc[0]) > 1 else cells["number"]
        )
    if continuous or cells["amount"].nunique() > MOST_CODES or " " in cells["text"][odd.index[0]]:
        problem = f"'{cells['text'][odd.index[0]]}' is not in {units.mode().iloc[0]}, as others are. Use one unit"
        raise fault(odd.index[0], name, f"{problem}, or pass --type {name}=categorical")
    return cells["number"]


def as_classes(cells: pd.DataFrame) -> pd.Series:
    """Spellings of one class become the commonest. `1` and `1.0` are one code, but `1.1` and `1.10` are two."""
    text, numbers = cells["text"], cells["number"]
    tidy = text.where(numbers % 1 != 0, numbers.map(lambda number: f"{number:z.0f}"))
    tidy = tidy.where(~(numbers % 1 > 0), tidy.str.replace(",", "."))
    counts = tidy.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    usual: dict[str, str] = {}
    return tidy.map({each: usual.setdefault(folded(each), each) for each in counts.index})


def has_third_answer(tables: Sequence[Table]) -> bool:
    """Whether some column has 1, 0 and −1. Then −1 is not a no, in that column or in any other."""
    columns = (set(cells.unique()) for table in tables for _, cells in table.cells.items())
    answers = ({each.translate(PLAIN).removesuffix(".0") for each in column} - {""} for column in columns)
    return any({"0", "-1"} <= each and len(each) <= 4 and not {"2", "-2"} & each for each in answers)


def interpret(
    cells: pd.DataFrame, name: str, kind: str | None, third_answer: bool = False, skip_outliers: bool = False
) -> Column:
    """A label for each cell. `kind` is one that `--type` takes, or `names` for classes just as they are written."""
    if kind in (None, "continuous"):
        numbers = with_units(cells, name, kind is not None)
        words, known = cells["text"][numbers.isna()], numbers.dropna().to_numpy()
        if kind is None and (len(words) >= len(known) or set(map(folded, words.unique())) & TRUTH.keys()):
            return classes_column(cells, name, kind, third_answer)
        odd = outliers(numbers.to_numpy()) if skip_outliers else np.zeros(len(cells), bool)
        guess = kind or kind_of(name, numbers[~odd].dropna().to_numpy())
        if numbers.count() > cells["number"].count() and numbers.nunique() > 2:
            guess = "continuous"
        if len(words) and not (guess == "classes" and words.duplicated().any()):
            remedy = "Correct or empty the cell" + f", or pass --type {name}=categorical" * (guess == "classes")
            raise fault(words.index[0], name, f"'{words.iloc[0]}' is not a number. {remedy}")
        if guess == "unsure":
            raise UserError(f"{cells.index[0][0]}, column '{name}': {unsure(name, known)}.")
        if guess == "continuous":
            if odd.any():
                rows = some((f"{text} in row {row}" for (_, row), text in cells["text"][odd].items()), 5)
                say_outliers(name, rows, numbers.to_numpy(), odd)
            units = cells["unit"][cells["unit"] != ""].mode()
            return Column(numbers.where(~odd).to_numpy(), unit=next(iter(units), ""))
    return classes_column(cells, name, kind, third_answer)


def say_outliers(name: str, where: str, values: np.ndarray, odd: np.ndarray) -> None:
    aloud(
        f"Leaving out {counted(odd.sum(), 'label')} of '{name}', far from the others' {np.nanmin(values[~odd]):g} to "
        f"{np.nanmax(values[~odd]):g}: {where}. Correct that, or keep it with --opt data.outliers=keep."
    )


def classes_column(cells: pd.DataFrame, name: str, kind: str | None, third_answer: bool) -> Column:
    names = as_classes(cells)
    answers = {each: folded(each) for each in names.unique()}
    unclear = "-1" in answers.values() and (third_answer or "0" in answers.values())
    if kind != "names" and set(answers.values()) <= TRUTH.keys() and not unclear:
        truths = names.map(answers).map(TRUTH)
        spelled = tuple(names.groupby(truths).agg(lambda own: own.mode().iloc[0])) if truths.nunique() > 1 else ()
        return Column(truths.to_numpy(float), ("false", "true"), answers=spelled)
    column = Column.of_names(names.tolist())
    if kind == "binary" and len(column.classes) > 2:
        raise UserError(f"{cells.index[0][0]}: column '{name}' can't be binary, as it holds {some(column.classes)}.")
    return column


def tags_in(texts: pd.Series, sure: bool = False) -> pd.Series | None:
    """Each cell's tags, if some hold several, as `spot|ring` does. A comma is more often just a comma."""
    distinct = [each for each in texts.unique() if each]
    if len(distinct) > 2**14 or any(re.search(r"^[\d\W]+$", each) and each != "[]" for each in distinct):
        return None
    sure = sure or (bool(distinct) and all(each[0] + each[-1] == "[]" for each in distinct))  # Python's lists.
    parts = {
        each: {folded(tag.strip("[]'\" ")) for tag in re.split(r"[|;,]", each)} - {"", *NO_TAGS} for each in distinct
    }
    joined = set[str]().union(*(tags for tags in parts.values() if len(tags) > 1))
    alone = set[str]().union(*(tags for tags in parts.values() if len(tags) == 1))
    listed = joined and (any("|" in each for each in distinct) or 2 * len(joined & alone) > len(joined))
    return texts.map(parts) if (sure or listed) and len(joined | alone) <= MOST_TAGS else None
