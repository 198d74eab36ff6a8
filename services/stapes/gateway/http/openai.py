"""Serves `/v1/audio/transcriptions` with the response formats of OpenAI's API."""

import asyncio
import math
import zlib
from statistics import fmean
from tempfile import SpooledTemporaryFile
from typing import Any

from aiohttp import web
from google.protobuf.duration_pb2 import Duration

from stapes.gateway.dispatcher import AuthenticatedCall
from stapes.gateway.http.file_routes import TEXT_FORMATS
from stapes.gateway.http.openai_form import TranscriptionForm
from stapes.v1.transcript_pb2 import Event, Review, Segment, Token, Transcript

MAX_IN_MEMORY_BYTES = 8 << 20  # a larger upload spills to an anonymous temporary file
MIN_CONFIDENCE = 1e-6


async def serve_openai_request(request: web.Request, call: AuthenticatedCall) -> web.StreamResponse:
    with SpooledTemporaryFile(MAX_IN_MEMORY_BYTES) as file:
        form = TranscriptionForm(request, file)
        transcript = await call.get_response(form.read_request)
    return await asyncio.to_thread(_build_response, transcript, form)


def _build_response(transcript: Transcript, form: TranscriptionForm) -> web.Response:
    format_name = form.get_field("response_format", "json")
    if format_name == "text":  # the same text as `json`, without speaker labels
        return web.Response(text=transcript.text + "\n")
    if format_name in TEXT_FORMATS:
        media_type, render = TEXT_FORMATS[format_name]
        return web.Response(text=render(transcript), content_type=media_type)
    seconds = _convert_to_seconds(transcript.duration)
    segments = [segment for segment in transcript.segments if segment.text.strip()]
    tokens = [token for segment in segments for token in segment.tokens]
    body: dict[str, Any] = {
        "text": transcript.text,
        "usage": {"type": "duration", "seconds": math.ceil(seconds)},
        # Extensions to OpenAI's schema: a low-confidence dose must not go unflagged.
        "review": [_encode_review_flag(token) for token in tokens if token.HasField("review")],
        "warnings": [{**_get_span(event), "message": event.message} for event in transcript.events],
    }
    if format_name in ("diarized_json", "verbose_json"):
        body |= {"task": "transcribe", "duration": seconds}
    if format_name == "diarized_json":
        body["segments"] = [_encode_speaker_turn(segment) for segment in segments]
    if format_name == "verbose_json":
        body["language"] = segments[0].language if segments else form.get_field("language", "en")
        body["segments"] = [_encode_segment(*indexed) for indexed in enumerate(segments)]
        if "word" in form.fields.get("timestamp_granularities", []):
            words = (token for token in tokens if token.kind != Token.KIND_PUNCTUATION)
            body["words"] = [{"word": word.text, **_get_span(word)} for word in words]
    return web.json_response(body)


def _encode_segment(index: int, segment: Segment) -> dict[str, Any]:
    confidences = [max(word.confidence, MIN_CONFIDENCE) for word in segment.words] or [1]
    text = segment.text.encode()
    return {
        "id": index,
        **_get_span(segment),
        "text": segment.text,
        "avg_logprob": fmean(map(math.log, confidences)),
        "compression_ratio": len(text) / len(zlib.compress(text)),
        # Clients require these fields, which are specific to Whisper's decoder.
        "seek": 0,
        "tokens": [],
        "temperature": 0,
        "no_speech_prob": 0,
    }


def _encode_speaker_turn(segment: Segment) -> dict[str, Any]:
    turn = {"text": segment.text.strip(), "speaker": segment.speaker or "S1", **_get_span(segment)}
    return {"type": "transcript.text.segment", "id": str(segment.id), **turn}


def _encode_review_flag(token: Token) -> dict[str, Any]:
    reason, alternatives = Review.Reason.Name(token.review.reason), list(token.review.alternatives)
    return {"text": token.text, **_get_span(token), "reason": reason, "alternatives": alternatives}


def _get_span(message: Event | Segment | Token) -> dict[str, float]:
    return {"start": _convert_to_seconds(message.start), "end": _convert_to_seconds(message.end)}


def _convert_to_seconds(duration: Duration) -> float:
    return duration.ToMilliseconds() / 1000
