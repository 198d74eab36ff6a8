"""Reads the input files and opens the client for `stapes entities` and `stapes note`."""

import asyncio
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import webencodings  # type: ignore[import-untyped]
from google.protobuf.json_format import ParseDict, ParseError
from typer import Argument, Option

from stapes.cli import options
from stapes.cli.inputs import STDIN
from stapes.errors import InvalidInputError
from stapes.v1 import notes_pb2 as pb
from stapes.v1.clinical_pb2 import EntityConfig, NoteConfig
from stapes.v1.transcript_pb2 import Transcript

if TYPE_CHECKING:
    from stapes.client.notes import NotesClient

MAX_FILE_MEGABYTES = 64  # eight hours of transcript as JSON
FILES_HELP = "Text files or JSON transcripts. Default: stdin."

Files = Annotated[list[Path] | None, Argument(metavar="[FILE...]", help=FILES_HELP, readable=False)]
MainSpeaker = Annotated[bool, Option("--main-speaker", help="Use only the dominant speaker.")]


class LocalNotesClient:
    """Implements the methods of `NotesClient` with an in-process `NotesService`."""

    def __init__(self) -> None:
        from stapes.notes.service import NotesService
        from stapes.runtime.settings import load_settings

        self._service = NotesService(load_settings())
        self._runner = asyncio.Runner()

    def entities(self, source: pb.Source, config: EntityConfig) -> pb.ExtractEntitiesResponse:
        request = pb.ExtractEntitiesRequest(source=source, config=config)
        return self._runner.run(self._service.extract_entities(request))

    def write(
        self, source: pb.Source, config: NoteConfig, export: pb.Export
    ) -> pb.WriteNoteResponse:
        request = pb.WriteNoteRequest(source=source, config=config, export=export)
        return self._runner.run(self._service.write_note(request))


def open_notes_client(server: str | None) -> "NotesClient | LocalNotesClient":
    return options.connect_client(server).notes if server else LocalNotesClient()


def read_sources(file: Path, language: str) -> Iterator[pb.Source]:
    text = _read_source_text(file)
    if not re.match(r'\s*\{\s*"', text):
        yield pb.Source(text=text, language=language)
        return
    offset = 0
    while match := re.compile(r"\S").search(text, offset):
        try:
            fields, offset = json.JSONDecoder().raw_decode(text, match.start())
            if not isinstance(fields, dict) or not fields.keys() & {"text", "segments"}:
                raise InvalidInputError('a JSON transcript must have "text" or "segments"')
            transcript = ParseDict(fields, Transcript(), ignore_unknown_fields=True)
        except json.JSONDecodeError as error:
            raise InvalidInputError(f"line {error.lineno}: invalid JSON") from None
        except (ParseError, RecursionError):  # the original message would quote the transcript
            raise InvalidInputError("the JSON is not a valid Transcript message") from None
        yield pb.Source(transcript=transcript, language=language)


def _read_source_text(file: Path) -> str:
    try:
        with sys.stdin.buffer if file == STDIN else file.open("rb") as stream:
            data = stream.read(MAX_FILE_MEGABYTES * 2**20 + 1)
        if len(data) > MAX_FILE_MEGABYTES * 2**20:
            raise InvalidInputError(f"the file exceeds the limit of {MAX_FILE_MEGABYTES} MB")
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except OSError as error:
        raise InvalidInputError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InvalidInputError("not UTF-8 text; convert it, or use `stapes transcribe` for audio")
    return text
