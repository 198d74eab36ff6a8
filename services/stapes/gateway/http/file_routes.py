"""REST routes that stream a file: audio, a transcript, an n-gram model or adaptation clips."""

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import replace

from aiohttp import BodyPartReader, web

from stapes import transcript_formats
from stapes.core.async_streams import Stream
from stapes.errors import InvalidInputError, NotFoundError, StapesError, TooLongError
from stapes.gateway.dispatcher import AuthenticatedCall
from stapes.gateway.http.json_codec import encode_json, parse_query
from stapes.gateway.http.openai_form import CHUNK_BYTES, MAX_FIELD_BYTES, MULTIPART_ERRORS
from stapes.gateway.http.rest import JSON_MEDIA_TYPE, invoke_unary_rpc, parse_request
from stapes.v1 import interaction_pb2 as pb
from stapes.v1.profile_pb2 import AdaptSpeakerRequest, UploadLanguageModelRequest
from stapes.v1.transcript_pb2 import Transcript

CREATE_METHOD = "/stapes.v1.InteractionService/CreateInteraction"
UPLOAD_METHOD = "/stapes.v1.InteractionService/UploadAudio"
BINARY_MEDIA_TYPE = "application/octet-stream"
AUDIO_HEADERS = {"Content-Type": BINARY_MEDIA_TYPE, "Accept-Ranges": "bytes"}
TEXT_FORMATS: dict[str, tuple[str, Callable[[Transcript], str]]] = {
    "text": ("text/plain", lambda transcript: transcript_formats.text(transcript) + "\n"),
    "srt": ("application/x-subrip", transcript_formats.srt),
    "vtt": ("text/vtt", transcript_formats.vtt),
}


async def serve_upload(request: web.Request, call: AuthenticatedCall) -> web.Response:
    header = parse_query(request.query.items(), pb.UploadAudioRequest.Header.DESCRIPTOR)
    return await invoke_unary_rpc(call, _stream_upload(request, header))


async def serve_job_submission(request: web.Request, call: AuthenticatedCall) -> web.Response:
    message = parse_query(request.query.items(), pb.CreateInteractionRequest.DESCRIPTOR)
    raw_audio = message.config.raw_audio if message.config.HasField("raw_audio") else None
    header = pb.UploadAudioRequest.Header(raw_audio=raw_audio)
    message.upload.CopyFrom((await call.get_response(_stream_upload(request, header))).upload)
    try:
        return await invoke_unary_rpc(replace(call, rpc_name=CREATE_METHOD), message)
    except (InvalidInputError, NotFoundError):
        with suppress(StapesError):  # the client never receives the id, so it cannot delete it
            context, upload_id = call.context, message.upload.id
            await context.executor.run(context.store.delete_interaction, context.tenant, upload_id)
        raise


async def serve_transcript(request: web.Request, call: AuthenticatedCall) -> web.StreamResponse:
    format_name = request.query.get("format", "json")
    if format_name not in ("json", *TEXT_FORMATS):
        raise InvalidInputError(f"format must be one of json, {', '.join(TEXT_FORMATS)}")
    merged, texts = pb.ReadTranscriptResponse(), []
    message = await parse_request(request, call, "format")
    async with aclosing(call.stream_responses(message)) as chunks:
        async for chunk in chunks:
            merged.MergeFrom(chunk)
            texts.append(chunk.transcript.text)
            if chunk.transcript.HasField("duration"):
                break
        merged.transcript.text = "".join(texts)
        if format_name == "json":
            media_type, text = JSON_MEDIA_TYPE, await encode_json(merged)
        else:
            media_type, render = TEXT_FORMATS[format_name]
            text = await asyncio.to_thread(render, merged.transcript)
        response = web.StreamResponse(headers={"Content-Type": f"{media_type}; charset=utf-8"})
        await response.prepare(request)
        await response.write(text.encode())
        await anext(chunks, None)  # erases a `keep_nothing` transcript, now that it has been sent
    return response


async def serve_audio(request: web.Request, call: AuthenticatedCall) -> web.StreamResponse:
    message, context, size = await parse_request(request, call), call.context, 0
    with suppress(NotFoundError):  # the RPC below raises it too, and writes the audit record
        run, store = context.executor.run, context.store
        size = (await run(store.get_interaction, context.tenant, message.id, False)).audio_bytes
    byte_range = slice(message.offset or None, None)
    with suppress(ValueError):  # HTTP specifies that an unsupported Range header is ignored
        byte_range = request.http_range if "Range" in request.headers else byte_range
    message.offset, stop, _ = byte_range.indices(size)
    remaining_bytes = stop - message.offset
    async with aclosing(call.stream_responses(message)) as chunks:
        chunk = await anext(chunks, None)  # authorizes the call before `size` is disclosed
        response = web.StreamResponse(headers=AUDIO_HEADERS)
        if byte_range.start is not None:
            span = f"{message.offset}-{stop - 1}" if remaining_bytes else "*"
            response.set_status(206 if remaining_bytes else 416)
            response.headers["Content-Range"] = f"bytes {span}/{size}"
        response.content_length = remaining_bytes
        await response.prepare(request)
        while chunk and remaining_bytes > 0:
            await response.write(chunk.audio[:remaining_bytes])
            if (remaining_bytes := remaining_bytes - len(chunk.audio)) > 0:
                chunk = await anext(chunks, None)
    return response


async def serve_ngram_upload(request: web.Request, call: AuthenticatedCall) -> web.Response:
    return await invoke_unary_rpc(call, _stream_language_model(request))


async def serve_speaker_adaptation(request: web.Request, call: AuthenticatedCall) -> web.Response:
    return await invoke_unary_rpc(call, _stream_adaptation_clips(request))


async def _stream_upload(
    request: web.Request, header: pb.UploadAudioRequest.Header
) -> Stream[pb.UploadAudioRequest]:
    """Yields `header`, each body chunk and an end message. Raises if the body is truncated."""
    if request.content_type.startswith("multipart/"):
        raise InvalidInputError("the body must be the audio file itself, not a form")
    header.size_bytes = min(request.content_length or header.size_bytes, 2**63)
    yield pb.UploadAudioRequest(header=header)
    digest = hashlib.sha256()
    async for chunk in request.content.iter_any():
        digest.update(chunk)
        yield pb.UploadAudioRequest(audio=chunk)
    yield pb.UploadAudioRequest(end=pb.UploadAudioRequest.End(sha256=digest.hexdigest()))


async def _stream_language_model(request: web.Request) -> Stream[UploadLanguageModelRequest]:
    yield UploadLanguageModelRequest(name=request.match_info["name"])
    async for chunk in request.content.iter_any():
        yield UploadLanguageModelRequest(data=chunk)
    yield UploadLanguageModelRequest(end=UploadLanguageModelRequest.End())


async def _stream_adaptation_clips(request: web.Request) -> Stream[AdaptSpeakerRequest]:
    yield AdaptSpeakerRequest(name=request.match_info["name"])
    if request.content_type != "multipart/form-data":
        raise InvalidInputError("the body must be multipart/form-data, with text and audio")
    try:
        parts = await request.multipart()
        while (part := await parts.next()) is not None:
            if not isinstance(part, BodyPartReader) or part.name not in ("text", "audio"):
                raise InvalidInputError("each clip must be a text part, then an audio part")
            if part.name == "text":
                yield AdaptSpeakerRequest(text=await _read_text_part(part))
            while not part.at_eof():
                yield AdaptSpeakerRequest(audio=bytes(await part.read_chunk(CHUNK_BYTES)))
    except MULTIPART_ERRORS:
        raise InvalidInputError("the form is malformed, truncated, or not UTF-8") from None
    yield AdaptSpeakerRequest(end=AdaptSpeakerRequest.End())


async def _read_text_part(part: BodyPartReader) -> str:
    text = b""
    while not part.at_eof():
        if len(text := text + await part.read_chunk(CHUNK_BYTES)) > MAX_FIELD_BYTES:
            raise TooLongError(f"a text field exceeds {MAX_FIELD_BYTES >> 10} KB")
    return text.decode("utf-8-sig")
