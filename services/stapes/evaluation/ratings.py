"""Reads note ratings from a table with one column per rater or one row per rating."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from stapes.errors import InvalidInputError
from stapes.runtime import text_files
from stapes.runtime.text_files import MAX_HEADER_ROWS, NUMBER_PATTERN, Row, add_error_location

NOTE_HEADING = r"(note|item|subject|case|document|clip|audio)( id| no| number)?|id"
RATER_HEADING = r"(rater|reviewer|annotator|judge)( id| name)?"
NAMED_RATER_HEADING = r"(rater|reviewer|annotator|judge) ?\w.*"
METRIC_HEADING = r"(wer|cer|bleu|rouge ?\w?|(cosine )?similarity|cosine|metric)( .*)?"
COMMENT_HEADING = r"comments?|remarks?"
SUMMARY_HEADING = r"(grand )?total|sum|mean|average|median"  # a spreadsheet's aggregates
MISSING_VALUES = frozenset({"", "-", "–", "na", "n/a", "#n/a", "nan", "null"})
MAX_RATERS = 100  # the comparison is quadratic in the rater count

Rating = float | str  # a number, or a label such as "good"


@dataclass(frozen=True, slots=True)
class Ratings:
    """The ratings on `criterion`; each entry of `by_rater` and `metrics` is keyed by note id."""

    criterion: str
    by_rater: dict[str, dict[str, Rating]] = field(default_factory=dict)
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)  # such as WER


def read_ratings(path: Path) -> list[Ratings]:
    columns = {"note": NOTE_HEADING, "rater": f"{RATER_HEADING}|{NAMED_RATER_HEADING}"}
    rows = text_files.read_rows(path, columns)
    header = _find_header(path, rows)
    headings = [cell for cell in header.cells if cell]
    note_headings = _match_headings(headings, NOTE_HEADING) or headings[:1]
    rater_headings = _match_headings(headings, RATER_HEADING)
    metrics: dict[str, dict[str, float]] = {
        name: {} for name in _match_headings(headings, METRIC_HEADING)
    }
    ignored = _match_headings(headings, f"{COMMENT_HEADING}|{SUMMARY_HEADING}")
    reserved = {*note_headings, *rater_headings, *metrics, *ignored}
    rating_headings = [heading for heading in headings if heading not in reserved]
    if not rater_headings:
        rating_headings = _match_headings(rating_headings, NAMED_RATER_HEADING) or rating_headings
    criteria = rating_headings if rater_headings else ["rating"]
    tables = {criterion: Ratings(criterion, {}, metrics) for criterion in criteria}
    for row in rows[rows.index(header) + 1 :]:
        if row.cells == header.cells or _match_headings(row.cells[:1], SUMMARY_HEADING):
            continue
        with add_error_location(path, row.line_number):
            cells = _parse_cells(header, row, [note_headings[0], *rater_headings])
            note = cells[note_headings[0]]
            for name in rating_headings:
                rater = cells[rater_headings[0]] if rater_headings else name
                table = tables[name if rater_headings else "rating"]
                _add_rating(table.by_rater.setdefault(rater, {}), note, cells[name], name)
            for name, column in metrics.items():
                _add_metric_value(column, note, cells[name], name)
    return _validate_rating_tables(path, list(tables.values()))


def _match_headings(headings: list[str], pattern: str) -> list[str]:
    return [h for h in headings if re.fullmatch(pattern, text_files.normalize_heading(h))]


def _find_header(path: Path, rows: list[Row]) -> Row:
    """Returns the first of `rows` with 3+ non-empty cells; raises if missing or invalid."""
    header = next((row for row in rows[:MAX_HEADER_ROWS] if sum(map(bool, row.cells)) > 2), None)
    if not header or all(NUMBER_PATTERN.fullmatch(cell) for cell in header.cells[1:] if cell):
        raise InvalidInputError(f"{path} requires a header with a note and 2 rater columns")
    if max(Counter(filter(None, header.cells)).values()) > 1:
        with add_error_location(path, header.line_number):
            raise InvalidInputError("duplicate column heading")
    return header


def _parse_cells(header: Row, row: Row, required_headings: list[str]) -> dict[str, str]:
    if any(row.cells[len(header.cells) :]):
        raise InvalidInputError("the row has more cells than the header; quote decimal commas")
    cells = dict.fromkeys(header.cells, "") | dict(zip(header.cells, row.cells, strict=False))
    if empty := [name for name in required_headings if not cells[name]]:
        raise InvalidInputError(f'"{empty[0]}" is empty')
    return cells


def _parse_rating(cell: str) -> Rating:
    number = cell.replace("−", "-").removesuffix("%").strip()
    if not NUMBER_PATTERN.fullmatch(number):
        return cell.casefold()
    return float(number.replace(",", ".")) / (100 if cell.endswith("%") else 1)


def _add_rating(column: dict[str, Rating], note_id: str, cell: str, heading: str) -> None:
    if cell.lower() in MISSING_VALUES:
        return
    if note_id in column:
        raise InvalidInputError(f'duplicate rating for the same note and rater in "{heading}"')
    column[note_id] = _parse_rating(cell)


def _add_metric_value(column: dict[str, float], note_id: str, cell: str, heading: str) -> None:
    if cell.lower() in MISSING_VALUES:
        return
    if isinstance(value := _parse_rating(cell), str):
        raise InvalidInputError(f'"{heading}" is not a number')
    if column.setdefault(note_id, value) != value:
        raise InvalidInputError(f'conflicting "{heading}" values for the same note')


def _validate_rating_tables(path: Path, tables: list[Ratings]) -> list[Ratings]:
    if not tables:
        raise InvalidInputError(f"{path} has no rating column")
    for table in tables:
        if not 2 <= sum(map(bool, table.by_rater.values())) <= MAX_RATERS:
            raise InvalidInputError(f'{path}: "{table.criterion}" needs 2 to {MAX_RATERS} raters')
        columns = table.by_rater.items()
        cells = [(rater, *cell) for rater, column in columns for cell in column.items()]
        labels = [cell for cell in cells if isinstance(cell[2], str)]
        if 0 < len(labels) < len(cells):
            rater, note, label = labels[0]
            cause = f'"{label}" from {rater} for note {note} is not a number, as other ratings are'
            raise InvalidInputError(f"{path}: {cause}")
    return tables
