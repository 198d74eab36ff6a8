"""Receives and decodes speaker adaptation clips in memory, without storing them."""

import asyncio
from collections.abc import AsyncIterator

import numpy as np

from stapes.audio.container import decode_container
from stapes.core.acoustic import Samples
from stapes.core.transcript import to_samples
from stapes.errors import InvalidInputError, TooLongError
from stapes.gateway.requests import prefix_errors
from stapes.v1.profile_pb2 import AdaptSpeakerRequest

MAX_CLIPS = 500
MAX_CHARACTERS = 20_000
MAX_BYTES = 256 << 20
MAX_AUDIO_MINUTES = 15  # including pauses; training applies its own limits to the speech

Clips = tuple[tuple[Samples, str], ...]  # audio and reference text


async def receive_clips(messages: AsyncIterator[AdaptSpeakerRequest]) -> Clips:
    files: list[tuple[bytearray, str]] = []
    byte_count = character_count = 0
    async for message in messages:
        if message.HasField("text"):
            files.append((bytearray(), message.text))
        elif not files:
            raise InvalidInputError("each clip's text must come before its audio")
        byte_count += len(message.audio)
        character_count += len(message.text)
        if len(files) > MAX_CLIPS or character_count > MAX_CHARACTERS or byte_count > MAX_BYTES:
            limits = f"{MAX_CLIPS} clips, {MAX_CHARACTERS:,} characters and {MAX_BYTES >> 20} MB"
            raise TooLongError(f"the request exceeds the limits of {limits}")
        files[-1][0].extend(message.audio)
    if not files:
        raise InvalidInputError("the request has no clips")
    return await asyncio.to_thread(_decode_clips, files)


def _decode_clips(files: list[tuple[bytearray, str]]) -> Clips:
    clips, remaining_samples = [], to_samples(60 * MAX_AUDIO_MINUTES)
    for number, (data, text) in enumerate(files, 1):
        chunks = [np.zeros(0, np.float32)]
        with prefix_errors(f"clip {number}"):
            if not text.strip():
                raise InvalidInputError("text is empty")
            for chunk in decode_container(iter([bytes(data)])):
                if (remaining_samples := remaining_samples - len(chunk)) < 0:
                    raise InvalidInputError("clips too long: expected 30 s to 7 min of speech")
                chunks.append(chunk)
        clips.append((np.concatenate(chunks), text))
    return tuple(clips)
