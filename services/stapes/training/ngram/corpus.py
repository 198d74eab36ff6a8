"""Reads a site's notes from text files, directories and CSV or TSV tables."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from stapes.errors import InvalidInputError
from stapes.runtime.text_files import DELIMITERS, MAX_HEADER_ROWS, read_lines

MAX_MEGABYTES = 64  # in total: about ten million words
TABLE_SUFFIXES = (".csv", ".tsv")
SUFFIXES = (".txt", ".text", ".md", *TABLE_SUFFIXES)
# Headings of the notes column, in descending order of priority.
NOTE_COLUMN_PATTERNS = (
    r"(\w+ )?text|text of \w+|text[eo]( \w+){0,2}|tekst",
    r"(\w+ )?(note|report|letter|transcription|body)s?",
    "befund|bericht|(arzt)?brief|compte rendu|courrier|nota|laudo|evolução|notat|epikrise",
)
BINARY_SIGNATURES = ("%PDF", "{\\rtf")  # these formats can decode as text


def read_notes(paths: Sequence[Path], column: str | None = None) -> Iterator[str]:
    """Yields each text file in `paths` as one note, and each table cell in `column` as one note."""
    for file in _collect_files(paths):
        lines = read_lines(file, MAX_MEGABYTES)
        if lines[0].startswith(BINARY_SIGNATURES):
            raise InvalidInputError(f"{file} is not plain text; save it as UTF-8 text")
        if file.suffix.lower() in TABLE_SUFFIXES:
            yield from _read_column(file, lines, column)
        else:
            yield "\n".join(lines)


def _collect_files(paths: Sequence[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    size = 0
    try:
        for path in paths:
            for file in _list_note_files(path) if path.is_dir() else [path]:
                if files.setdefault(file.resolve(), file) is file:
                    size += file.stat().st_size
                if size > MAX_MEGABYTES * 2**20:
                    raise InvalidInputError(f"the notes exceed {MAX_MEGABYTES} MB in total")
    except OSError as error:
        raise InvalidInputError(f"cannot read {error.filename}: {error.strerror}") from None
    return list(files.values())


def _list_note_files(directory: Path) -> list[Path]:
    files = sorted(
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )
    if not files:
        raise InvalidInputError(f"{directory} has no file with suffix {', '.join(SUFFIXES)}")
    return files


def _read_column(file: Path, lines: list[str], column: str | None) -> Iterator[str]:
    header_index, delimiter, index = _find_header(file, lines, column)
    csv.field_size_limit(MAX_MEGABYTES * 2**20)
    source = (line + "\n" for line in lines[header_index:])
    rows = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_count = 0  # in complete rows
    try:
        headings = next(rows)
        line_count = rows.line_num
        for row in rows:
            if any(map(str.strip, row[len(headings) :])):
                raise csv.Error
            line_count = rows.line_num
            if row != headings:
                yield from row[index : index + 1]
    except csv.Error:
        location = f"{file}, line {header_index + line_count + 1}"
        raise InvalidInputError(f"{location}: a quotation mark is missing or misplaced") from None


def _find_header(file: Path, lines: list[str], column: str | None) -> tuple[int, str, int]:
    """Returns (header line index, delimiter, notes column index), or raises InvalidInputError."""
    patterns = [re.escape(_normalize_heading(column))] if column else NOTE_COLUMN_PATTERNS
    candidates = [
        (line_index, delimiter, [_normalize_heading(cell) for cell in line.split(delimiter)])
        for line_index, line in enumerate(lines[:MAX_HEADER_ROWS])
        for delimiter in [max(DELIMITERS, key=line.count)]
    ]
    # Single-cell lines sort last: a title such as "Clinic notes" may precede the header.
    candidates.sort(key=lambda candidate: sum(map(bool, candidate[2])) < 2)
    for line_index, delimiter, names in candidates:
        for pattern in patterns:
            indexes = [i for i, name in enumerate(names) if re.fullmatch(pattern, name)]
            if len(indexes) > 1:
                raise InvalidInputError(f"{file}: multiple notes columns match; use --column")
            if indexes:
                return line_index, delimiter, indexes[0]
    expected = "matches --column" if column else 'is named "text" or "note"; use --column'
    raise InvalidInputError(f"{file}: no column {expected}")


def _normalize_heading(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.lower()))
