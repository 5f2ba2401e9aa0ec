"""Reads the table of a circuit, as people save or type it. Whatever has two meanings is refused."""

import csv
import math
import re
import unicodedata
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np

from dagger_envs.jit import Array

MOST_BYTES, MOST_LINES = 10_000_000, 100_000
COLUMNS = ("x", "y", "right width", "left width")
FORMAT = "A track has the columns x_m, y_m, w_tr_right_m, w_tr_left_m."

_WORDS = ({"x", "east", "easting"}, {"y", "north", "northing"}, {"right", "r", "wr"}, {"left", "l", "wl"})
_METRES = {"mm": 0.001, "cm": 0.01, "km": 1000.0, "ft": 0.3048, "feet": 0.3048}  # in a unit of the header
_SEPARATORS = ";\t|, "
_NUMERIC = re.compile(r"[-+]?[.,]?\d+([.,]\d+)*\.?(e[-+]?\d+)?", re.IGNORECASE)
_COMMENT = re.compile(r"```|#(?!N/A|[A-Z/0]+[!?])")  # "#DIV/0!" is a spreadsheet's broken cell
_SPARE = re.compile(r"(?<=\d) (?=\d{3}\b)|(?<=\d) ?m$")  # as in "1 200 m"
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}


class Survey(NamedTuple):
    """The rows of a track file, in metres."""

    centre: Array  # complex, x + iy
    right: Array
    left: Array
    line: Array  # in the file, for messages


class Row(NamedTuple):
    line: int
    cells: list[str]


class Fault(Exception):
    """Why a file is no track, and on which line, if one is to blame."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


def read(path: Path) -> Survey:
    lines = _lines(path)
    filled = [(n, text) for n, text in enumerate(lines, 1) if text.strip(_SEPARATORS + '"')]
    body = [(n, text) for n, text in filled if not _COMMENT.match(text.lstrip(_SEPARATORS + '"'))]
    sample = [text for _, text in body[:: len(body) // 20 + 1] if re.search(r"\d", text)]
    separator = max(_SEPARATORS, key=lambda mark: sum(len(_numeric(_split(text, mark))) for text in sample))
    counts = [count for text in sample if (count := len(_numeric(_split(text, separator)))) > 1]
    if not counts:
        raise Fault(f"it has no rows of numbers. {FORMAT}", filled[0][0] if filled else None)
    rows = [Row(n, _split(text, separator)) for n, text in body]
    first = next(row.line for row in rows if len(_numeric(row.cells)) >= min(3, median_low(counts)))
    if header := _header([(n, text) for n, text in filled if n < first], separator):
        # A row of units may follow the header.
        rows = [row for row in rows if row.line >= first or (row.line > header.line and _numeric(row.cells))]
        columns = _named(header)
        units = [next((_METRES[w] for w in _words(header.cells[k]) if w in _METRES), 1.0) for k in columns]
    else:
        rows = [row for row in rows if row.line >= first]
        columns, units = _unnamed(rows), [1.0] * 4
    _check_lengths(rows, len(header.cells) if header else columns[-1] + 1, separator)
    x, y, right, left = (_values(rows, columns) * units).T
    return Survey(x + 1j * y, right, left, np.array([row.line for row in rows]))


def _lines(path: Path) -> list[str]:
    if (size := path.stat().st_size) > MOST_BYTES:
        raise Fault(f"it has {size:,} bytes, and the limit is {MOST_BYTES:,}. A point every 5 m is enough.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Fault("it is not UTF-8 text. Save it as 'CSV UTF-8'.", line) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Fault("it holds binary data, not UTF-8 text. Save it as 'CSV UTF-8'.", line)
    lines = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").split("\n")
    if len(lines) - (not lines[-1]) > MOST_LINES:
        raise Fault(f"it has more than {MOST_LINES:,} lines, the limit. A point every 5 m is enough.")
    for n, content in enumerate(lines, 1):
        if len(content) > csv.field_size_limit():
            raise Fault(f"it is too long for a row of a table. {FORMAT}", n)
    return lines


def _split(text: str, separator: str) -> list[str]:
    text = text.partition(" # ")[0]
    if separator == " ":
        text = text.replace("\t", " ").strip()
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    while cells and not cells[-1].strip():
        cells.pop()
    return [_SPARE.sub("", cell.strip()) for cell in cells]


def _numeric(cells: list[str]) -> list[int]:
    """Which cells look like numbers."""
    return [k for k, cell in enumerate(cells) if _NUMERIC.fullmatch(cell)]


def _words(name: str) -> list[str]:
    return re.findall(r"right|left|width|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _matches(cells: list[str]) -> list[list[int]]:
    """For each of `COLUMNS`, the cells that could be its name."""
    return [[k for k, cell in enumerate(cells) if words.intersection(_words(cell))] for words in _WORDS]


def _header(above: list[tuple[int, str]], separator: str) -> Row | None:
    """The line above the data that names most columns. A spreadsheet may leave it with other separators."""
    best, most = None, 1
    for line, text in reversed(above[-100:]):
        # Close up names such as "left width (m)", in case spaces part the columns.
        names = re.sub(r"(?i)(right|left) width|width (right|left)| +(?=[(\[])|#", r"\1\2", text)
        for mark in dict.fromkeys(separator + _SEPARATORS.strip(" ")):
            cells = _split(names, mark)
            if (named := len({found[0] for found in _matches(cells) if found})) > most:
                best, most = Row(line, cells), named
    return best


def _named(header: Row) -> list[int]:
    matches = _matches(header.cells)
    if not matches[2] and not matches[3]:
        raise Fault(
            f"it names no right and left widths. A race line has none: use the centre line. {FORMAT}",
            header.line,
        )
    for column, found in zip(COLUMNS, matches, strict=True):
        if len(found) != 1:
            names = " and ".join(repr(header.cells[k]) for k in found)
            cause = f"{names} could each be the {column}" if found else f"no column is named as the {column}"
            raise Fault(f"{cause}. {FORMAT}", header.line)
    return [found[0] for found in matches]


def _unnamed(rows: list[Row]) -> list[int]:
    """Without a header, only four columns of numbers have one meaning."""
    sample = rows[:: len(rows) // 20 + 1]
    found = [_numeric(row.cells) for row in sample]
    columns = max(found, key=lambda each: (found.count(each), len(each)))
    line = sample[found.index(columns)].line
    if len(columns) < 4:
        raise Fault(f"it has {len(columns)} numbers, so a width is missing, as in a race line. {FORMAT}", line)
    if len(columns) > 4:
        raise Fault(
            f"it has {len(columns)} numbers, and no header says which are meant. Add a header or, "
            f"if some commas are decimal marks, separate the columns with semicolons. {FORMAT}",
            line,
        )
    return columns


def _check_lengths(rows: list[Row], length: int, separator: str) -> None:
    """A number beyond the last column means that the cells before it may have shifted."""
    for line, cells in rows:
        if len(cells) > length and _numeric(cells[length:]):
            hint = " If some commas are decimal marks, separate the columns with semicolons."
            raise Fault(f"it has {len(cells)} cells for {length} columns.{hint * (separator == ',')}", line)


def _values(rows: list[Row], columns: list[int]) -> Array:
    table = [[cells[k] if k < len(cells) else "" for k in columns] for _, cells in rows]
    # "1,234" is a fraction only if another cell, such as "0,5", shows that commas are decimal marks here.
    shown = {
        mark
        for mark, grouped in _GROUPED.items()
        if any(
            mark in cell and cell.rstrip("0123456789")[-1] == mark and not grouped.fullmatch(cell)
            for cells in table
            for cell in cells
        )
    }
    marks = shown or {"."}
    values = [
        [_number(cell, marks, column, row.line) for cell, column in zip(cells, COLUMNS, strict=True)]
        for row, cells in zip(rows, table, strict=True)
    ]
    return np.array(values)


def _number(cell: str, marks: set[str], column: str, line: int) -> float:
    plain = cell
    if "," in cell or "." not in marks:
        for mark, other in (".,", ",."):
            if mark not in marks and _GROUPED[mark].fullmatch(cell):
                raise Fault(
                    f"the {column} is {cell!r}, where {mark!r} could mark decimals or thousands. "
                    "Write every number with a decimal point and no thousands separator.",
                    line,
                )
            whole, point, fraction = cell.rpartition(other)
            if _GROUPED[mark].fullmatch(whole):
                plain = whole.replace(mark, "") + point + fraction
    try:
        value = float(plain.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise Fault(f"the {column} is {repr(cell[:40]) if cell else 'empty'}, but must be a finite number.", line)
    if value < 0 and column.endswith("width"):
        raise Fault(f"the {column} is {cell}, but a width is a distance and cannot be negative.", line)
    return value
