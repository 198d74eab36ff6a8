"""Reads text files and delimited tables in the variants that editors and spreadsheets produce.

Error messages give the line number and the cause, never the content of a cell.
"""

import csv
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import webencodings  # type: ignore[import-untyped]

from stapes.errors import InvalidInputError

MAX_MEGABYTES = 16  # fits the maximum number of keyterms at their maximum size
MAX_HEADER_ROWS = 10  # title rows may precede the header
DELIMITERS = "\t;,"  # rarest in text first, to break ties
NUMBER_PATTERN = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
COMMENT_PATTERN = re.compile(r"\s*(#\s|sep=.\s*$)")  # Excel may write "sep=;" as the first line
QUOTED_PATTERN = re.compile(r'"[^"]*"')
INVISIBLE_CHARACTERS = dict.fromkeys(map(ord, "\u00ad\u200b\u2060\ufeff"))  # from web pages

Columns = Mapping[str, str]  # column name to heading pattern


@dataclass(frozen=True, slots=True)
class Row:
    line_number: int
    cells: list[str]


def read_lines(path: Path, max_megabytes: int) -> list[str]:
    """Returns the lines of `path`; raises on invalid Unicode or a size above `max_megabytes`."""
    try:
        with path.open("rb") as file:
            data = file.read(max_megabytes * 2**20 + 1)
        if len(data) > max_megabytes * 2**20:
            raise InvalidInputError(f"{path} exceeds the limit of {max_megabytes} MB")
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except OSError as error:
        raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"{path}, line {line}: not UTF-8 text; save it as UTF-8") from None
    if "\0" in text:
        raise InvalidInputError(f"{path} is not UTF-8 text; save it as UTF-8")
    return re.split(r"\r\n?|\n", text)


@contextmanager
def add_error_location(path: Path, line_number: int) -> Iterator[None]:
    """Prefixes the message of an `InvalidInputError` with `path` and `line_number`."""
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"{path}, line {line_number}: {error}") from None


def read_rows(path: Path, columns: Columns) -> list[Row]:
    """Returns the non-empty rows of `path`, using `columns` to detect the delimiter."""
    return list(_parse_rows(path, *_read_delimited_file(path, columns, DELIMITERS)))


def _read_delimited_file(path: Path, columns: Columns, delimiters: str) -> tuple[list[str], str]:
    lines = read_lines(path, MAX_MEGABYTES)
    lines = ["" if COMMENT_PATTERN.match(line) else line for line in lines]
    if not any("\t" in line.strip() for line in lines):
        lines = [line.strip() for line in lines]  # any tab is only an indent
    return lines, _detect_delimiter(lines, columns, delimiters)


def read_records(
    path: Path, columns: Columns, delimiters: str = DELIMITERS
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yields (line number, cells by column name) for each data row of the table `path`."""
    lines, delimiter = _read_delimited_file(path, columns, delimiters)
    head = list(islice(_parse_rows(path, lines, delimiter), MAX_HEADER_ROWS))
    header = next((row for row in head if _is_header(row.cells, columns, row is head[0])), None)
    names = [_match_column(cell, columns) for cell in header.cells] if header else list(columns)
    if header and any(names.count(name) > 1 for name in columns):
        with add_error_location(path, header.line_number):
            raise InvalidInputError("multiple headings match the same column")
    hint = f"quote cells that contain {delimiter!r}"
    for row in _parse_rows(path, lines, delimiter):
        if header and (row.line_number <= header.line_number or row.cells == header.cells):
            continue
        with add_error_location(path, row.line_number):
            if any(row.cells[len(names) :]):
                column_list = ", ".join(filter(None, names))
                raise InvalidInputError(f"too many cells for the columns {column_list}; {hint}")
            # Among single terms, "diabetes, type 2" is either a term or a term and its spoken form.
            if not header and delimiter != "\t" and _has_ambiguous_width(row, head[0]):
                cause = f"the number of cells differs from line {head[0].line_number}"
                raise InvalidInputError(f"{cause}; add a header row, or {hint}")
        record = {name: cell for name, cell in zip(names, row.cells, strict=False) if name}
        yield row.line_number, record


def _has_ambiguous_width(row: Row, first_row: Row) -> bool:
    narrow, wide = sorted((row.cells, first_row.cells), key=len)
    return len(narrow) == 1 and any(wide[1:])


def _parse_rows(path: Path, lines: list[str], delimiter: str) -> Iterator[Row]:
    """Yields the non-empty rows of `lines`; raises `InvalidInputError` on invalid CSV."""
    # A space after a closing quotation mark would otherwise be an error.
    padding = re.compile(f'(?<=") +(?={delimiter}|$)')
    source = (padding.sub("", line) + "\n" for line in lines)
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = 1
    try:
        for cells in reader:
            if any(normalized := [_normalize_cell(cell) for cell in cells]):
                yield Row(line_number, normalized)
            line_number = reader.line_num + 1
    except csv.Error:
        cause = "invalid quoting, or a cell exceeds the CSV field size limit"
        raise InvalidInputError(f"{path}, line {line_number}: {cause}") from None


def _normalize_cell(cell: str) -> str:
    text = unicodedata.normalize("NFC", cell.translate(INVISIBLE_CHARACTERS))
    return re.sub(r"[^\S\n]+", " ", text).strip()


def _detect_delimiter(lines: list[str], columns: Columns, delimiters: str) -> str:
    """Returns the delimiter that yields a header row, or else the one that most lines contain."""
    for index, line in enumerate(islice(filter(str.strip, lines), MAX_HEADER_ROWS)):
        for delimiter in sorted(delimiters, key=line.count, reverse=True):
            if _is_header(line.split(delimiter), columns, is_first_row=index == 0):
                return delimiter
    unquoted = [QUOTED_PATTERN.sub("", line) for line in lines]
    return max(delimiters, key=lambda delimiter: sum(delimiter in line for line in unquoted))


def _is_header(cells: list[str], columns: Columns, is_first_row: bool) -> bool:
    """Returns whether `cells` name `columns`: the first, plus a second unless `is_first_row`."""
    names = {_match_column(cell, columns) for cell in cells} - {""}
    return next(iter(columns)) in names and (is_first_row or len(names) > 1)


def normalize_heading(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.lower()))


def _match_column(heading: str, columns: Columns) -> str:
    words = normalize_heading(heading)
    return next((name for name, pattern in columns.items() if re.fullmatch(pattern, words)), "")
