"""Reads the hypotheses of another system, or of an earlier run, for the clips of a manifest."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from stapes.audio.manifest import COLUMNS, MAX_MEGABYTES, Clip, is_table_file, read_json_rows
from stapes.errors import InvalidInputError
from stapes.evaluation.results import SystemOutput
from stapes.runtime.text_files import add_error_location, read_lines, read_records

TEXT_COLUMNS = {"audio": COLUMNS["audio"], "text": "text|hypothesis|output|transcript(ion)?"}


def read_system_output(path: Path, clips: Sequence[Clip]) -> SystemOutput:
    return SystemOutput(str(path), dict(enumerate(read_hypotheses(path, clips))))


def read_hypotheses(path: Path, clips: Sequence[Clip]) -> list[str]:
    """Returns the text in `path` for each clip, matched by "audio" if given, else by index."""
    rows = list(_read_rows(path))
    for line_number, row in rows:
        if not isinstance(row.get("text"), str):
            raise InvalidInputError(f'{path}, line {line_number}: "text" must be a string')
    if not any("audio" in row for _, row in rows):
        if len(rows) != len(clips):
            raise InvalidInputError(
                f'{path} has {len(rows)} texts for {len(clips)} clips; "audio" is required'
            )
        return [row["text"] for _, row in rows]
    clip_index, texts = _ClipIndex(clips), dict[Path, str]()
    for line_number, row in rows:
        with add_error_location(path, line_number):
            audio = clip_index.find_audio_path(row.get("audio"))
            if audio and texts.setdefault(audio, row["text"]) != row["text"]:
                raise InvalidInputError('duplicate "audio" with a different "text"')
    # Skipping a clip would bias the scores in favor of a system that failed on it.
    if missing := [clip.audio.name for clip in clips if clip.audio not in texts]:
        raise InvalidInputError(
            f"{path} has no row for {len(missing)} of the clips, such as {missing[0]}; "
            "use an empty text for a clip without output"
        )
    return [texts[clip.audio] for clip in clips]


def _read_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    if is_table_file(path):
        records = list(read_records(path, TEXT_COLUMNS))
        if not any("text" in record for _, record in records):
            raise InvalidInputError(f'{path} requires the columns "audio" and "text"')
        yield from ((line_number, {"text": "", **record}) for line_number, record in records)
    elif path.suffix.lower() == ".txt":
        *lines, last = read_lines(path, MAX_MEGABYTES)
        yield from enumerate(({"text": text} for text in lines + [last] * bool(last)), 1)
    else:
        for line_number, row in read_json_rows(path):
            saved = row.get("transcripts")  # by `stapes eval --format json`
            for item in saved if isinstance(saved, list) else [row]:
                yield line_number, item if isinstance(item, dict) else {}


class _ClipIndex:
    """Maps each suffix of a clip's audio path to the audio paths that end with it."""

    def __init__(self, clips: Sequence[Clip]) -> None:
        self._paths_by_suffix: dict[tuple[str, ...], set[Path]] = defaultdict(set)
        for clip in clips:
            for suffix in _list_path_suffixes(str(clip.audio.absolute())):
                self._paths_by_suffix[suffix].add(clip.audio)

    def find_audio_path(self, audio: object) -> Path | None:
        """Returns the path of the clip that `audio` names, or None if it is not in the manifest."""
        if not isinstance(audio, str | int) or not str(audio).strip():
            raise InvalidInputError('"audio" is missing')
        suffixes = _list_path_suffixes(str(audio).strip())
        paths = next(filter(None, map(self._paths_by_suffix.get, suffixes)), set())
        if len(paths) > 1:
            raise InvalidInputError('"audio" matches multiple clips; expected a longer path')
        return next(iter(paths), None)


def _list_path_suffixes(audio_path: str) -> list[tuple[str, ...]]:
    """Returns the suffixes of `audio_path`, longest first, with and without the extension."""
    path = PurePosixPath(unicodedata.normalize("NFC", audio_path).replace("\\", "/"))
    variants = path.parts, (*path.parts[:-1], path.stem)
    return [parts[start:] for start in range(len(path.parts)) for parts in variants]
