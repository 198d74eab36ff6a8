"""Parses the multipart form of an OpenAI transcription request."""

import asyncio
import re
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import IO

from aiohttp import BodyPartReader, web
from aiohttp.http import HttpProcessingError

from stapes.core.keyterms import MAX_CHARACTERS
from stapes.errors import InvalidInputError, TooLongError
from stapes.gateway.handlers.file_transcription import FileRequest
from stapes.gateway.http.rest import enforce_body_timeout
from stapes.runtime.executors import iterate_in_thread
from stapes.v1.config_pb2 import ConversationConfig, DictationConfig, Keyterm

DICTATION_MODEL = "stapes-dictation"
RESPONSE_FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")
MAX_FILE_BYTES = 256 << 20
MAX_FIELDS = 64
MAX_FIELD_BYTES = 1 << 16
CHUNK_BYTES = 1 << 18
MULTIPART_ERRORS = (ValueError, AssertionError, RuntimeError, HttpProcessingError)
MAX_KEYTERM_WORDS = 4  # a longer phrase in a prompt is a sentence, not a term


@dataclass(slots=True)
class TranscriptionForm:
    request: web.Request
    file: IO[bytes]  # buffers the audio, since other fields may follow it
    fields: dict[str, list[str]] = field(default_factory=dict)

    def get_field(self, field_name: str, default: str = "") -> str:
        return self.fields.get(field_name, [""])[-1] or default

    async def read_request(self) -> FileRequest:
        if self.request.content_type != "multipart/form-data":
            raise InvalidInputError("the body must be multipart/form-data, with a file")
        _validate_file_size(self.request.content_length or 0)
        try:
            await self._read_form_parts()
        except MULTIPART_ERRORS:
            raise InvalidInputError("the form is malformed or truncated") from None
        if not self.file.tell():
            raise InvalidInputError("file is missing or empty")
        if self.get_field("response_format", "json") not in RESPONSE_FORMATS:
            raise InvalidInputError(f"response_format must be one of {', '.join(RESPONSE_FORMATS)}")
        if self.get_field("stream").lower() == "true":
            raise InvalidInputError("stream is not supported: use /transcribe or /streams")
        # `model` can carry the profile, since many OpenAI clients expose no other field.
        model, _, profile = self.get_field("model").partition(":")
        is_dictation = model == DICTATION_MODEL
        config = DictationConfig(recorded=True) if is_dictation else ConversationConfig()
        config.profile = self.get_field("profile", profile if model.startswith("stapes") else "")
        config.language = self.get_field("language")
        config.keyterms.extend(_extract_keyterms(self.get_field("prompt")))
        return config, iterate_in_thread(self._read_file_chunks())

    async def _read_form_parts(self) -> None:
        parts = await self.request.multipart()
        for _ in range(MAX_FIELDS):
            async with enforce_body_timeout():
                part = await parts.next()
            if part is None:
                return
            if not isinstance(part, BodyPartReader) or (part.name == "file" and self.file.tell()):
                raise InvalidInputError("the form must have one file")
            await self._read_form_part(part)
        raise InvalidInputError(f"the form exceeds {MAX_FIELDS} fields")

    async def _read_form_part(self, part: BodyPartReader) -> None:
        text = b""
        while not part.at_eof():
            async with enforce_body_timeout():
                chunk = await part.read_chunk(CHUNK_BYTES)
            if part.name == "file":
                _validate_file_size(self.file.tell() + len(chunk))
                await asyncio.to_thread(self.file.write, chunk)
            elif len(text := text + chunk) > MAX_FIELD_BYTES:
                raise TooLongError(f"a form field exceeds {MAX_FIELD_BYTES >> 10} KB")
        self.fields.setdefault((part.name or "").removesuffix("[]"), []).append(text.decode())

    def _read_file_chunks(self) -> Generator[bytes, None, None]:
        self.file.seek(0)
        yield from iter(lambda: self.file.read(CHUNK_BYTES), b"")


def _validate_file_size(size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise TooLongError(f"file exceeds {MAX_FILE_BYTES >> 20} MB: use /transcripts instead")


def _extract_keyterms(prompt: str) -> list[Keyterm]:
    """Returns `prompt`'s distinct phrases within `MAX_KEYTERM_WORDS` and `MAX_CHARACTERS`."""
    # Clients mostly use the prompt as a list of spellings.
    phrases = (phrase.strip() for phrase in re.split(r"[;\n]|[,:.](?:\s|$)|,(?!\d)", prompt))
    return [
        Keyterm(text=phrase)
        for phrase in dict.fromkeys(phrases)
        if any(map(str.isalpha, phrase))
        and len(phrase.split()) <= MAX_KEYTERM_WORDS
        and len(phrase) <= MAX_CHARACTERS
    ]
