"""Reads a manifest of recordings and reference transcripts, in JSON Lines, CSV or TSV."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, PositiveInt, TypeAdapter, ValidationError, with_config

from stapes.errors import InvalidInputError
from stapes.runtime.text_files import add_error_location, read_lines, read_records

MAX_MEGABYTES = 100
# Column name to heading pattern, in the order of the columns in a table without a header.
COLUMNS = {
    "audio": "audio( ?(file|path|filepath))?|file( ?name)?|path",
    "text": "text|reference|sentence|transcript(ion)?",
    "language": "language|lang",
    "medical_terms": "medical terms",
    "formatted": "formatted",
    "speaker": "speaker",
    "spoken": "spoken",
    "turns": "turns",
    "rttm": "rttm",
    "num_speakers": "num speakers",
}
FIELD_TYPES = {  # of the fields that are not strings
    "medical_terms": "a list of strings",
    "formatted": "a list of strings",
    "turns": 'a list of objects with "speaker" and "text"',
    "num_speakers": "a positive integer",
}


@with_config(ConfigDict(coerce_numbers_to_str=True))
@dataclass(frozen=True, slots=True)
class Turn:
    speaker: str
    text: str


@with_config(ConfigDict(coerce_numbers_to_str=True))
@dataclass(frozen=True, slots=True)
class Clip:
    audio: Path
    text: str  # formatted reference; empty for a clip without speech, or with only an RTTM
    language: str = "en"
    speaker: str = ""
    spoken: str = ""  # verbatim reference, if the data set has one
    medical_terms: tuple[str, ...] = ()
    formatted: tuple[str, ...] = ()  # formatted entities such as doses and dates, as in `text`
    turns: tuple[Turn, ...] = ()  # reference text by speaker
    rttm: Path | None = None  # reference diarization
    num_speakers: PositiveInt | None = None


_CLIP_ADAPTER = TypeAdapter(Clip)


def read_manifest(path: Path) -> list[Clip]:
    """Returns the clips of the manifest `path`, with paths resolved against its directory."""
    clips = []
    for line_number, row in _read_table_rows(path) if is_table_file(path) else read_json_rows(path):
        with add_error_location(path, line_number):
            clip = _parse_clip(row)
        language = clip.language.strip().lower()
        audio, rttm = _resolve_path(path, clip.audio), clip.rttm and _resolve_path(path, clip.rttm)
        clips.append(replace(clip, audio=audio, rttm=rttm, language=language))
    if not clips:
        raise InvalidInputError(f"{path} contains no clips")
    return clips


def is_table_file(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv")


def read_json_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yields (line number, object) for each non-empty line of the JSON Lines file `path`."""
    for line_number, line in enumerate(read_lines(path, MAX_MEGABYTES), start=1):
        if text := line.strip("\ufeff \t"):  # concatenated files keep their byte-order marks
            if not isinstance(row := _parse_json(text), dict):
                raise InvalidInputError(
                    f"{path}, line {line_number}: not valid JSON Lines: each line must be one "
                    "complete JSON object (a table's filename must end in .csv or .tsv)"
                )
            yield line_number, row


def _read_table_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for line_number, cells in read_records(path, COLUMNS):
        row: dict[str, Any] = dict(cells)
        for name in ("medical_terms", "formatted", "turns"):
            if (cell := cells.get(name, "")).startswith("["):
                row[name] = _parse_json(cell)
            elif cell:  # not split at commas, which occur in dates and decimals
                row[name] = [item.strip() for item in re.split(r"[|;\n]", cell) if item.strip()]
        yield line_number, row


def _parse_json(text: str) -> object:
    """Returns `text` parsed as JSON, or `text` unchanged if it is not valid JSON."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _resolve_path(manifest_path: Path, path: Path) -> Path:
    return manifest_path.parent / str(path).replace("\\", "/")  # accepts Windows separators


def _parse_clip(row: dict[str, Any]) -> Clip:
    # An exported table writes null or "" for an empty cell. Only `text` keeps "" as a value.
    fields = {k: v for k, v in row.items() if v is not None and (v != "" or k == "text")}
    if fields.get("turns") or "rttm" in fields:
        fields.setdefault("text", "")
    try:
        clip = _CLIP_ADAPTER.validate_python(fields)
    except ValidationError as error:
        detail = error.errors()[0]
        field = str(detail["loc"][0])
        cause = f"must be {FIELD_TYPES.get(field, 'a string')}" if field in fields else "is missing"
        raise InvalidInputError(f'"{field}" {cause}') from None
    return replace(clip, text=clip.text or " ".join(turn.text for turn in clip.turns))
