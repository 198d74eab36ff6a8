"""Blocking and asyncio clients for batch jobs and stored interactions."""

import hashlib
import os
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Iterator
from contextlib import aclosing, suppress
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import grpc

from stapes.client.base import ServiceClient
from stapes.errors import InvalidInputError, NotFoundError, StapesError, StateError
from stapes.protocol.messages import CHUNK_BYTES, AudioInput, read_chunks
from stapes.runtime.executors import iterate_in_thread, open_serial_executor
from stapes.runtime.grpc_status import convert_rpc_error, translate_rpc_errors
from stapes.v1 import interaction_pb2 as pb
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.interaction_pb2 import Interaction
from stapes.v1.interaction_pb2_grpc import InteractionServiceStub
from stapes.v1.transcript_pb2 import Transcript

P = ParamSpec("P")
T = TypeVar("T")
UploadSource = AudioInput | Iterator[bytes]


class InteractionClient(ServiceClient):
    def __init__(self, channel: grpc.Channel, address: str) -> None:
        self._stub = InteractionServiceStub(channel)
        self._address = address

    def submit(
        self,
        audio: UploadSource,
        config: ConversationConfig | None = None,
        *,
        patient_id: str = "",
        encounter_id: str = "",
        keep_nothing: bool = False,
        idempotency_key: str = "",
    ) -> Interaction:
        """Uploads `audio`, given as a path, bytes or chunks, and returns its new batch job."""
        request = pb.CreateInteractionRequest(
            upload=self.upload(audio, config),
            config=config,
            patient_id=patient_id,
            encounter_id=encounter_id,
            keep_nothing=keep_nothing,
            idempotency_key=idempotency_key,
        )
        try:
            return self.create(request)
        except (InvalidInputError, NotFoundError):
            with suppress(StapesError):  # the caller has no upload id to delete it with
                self.delete(request.upload.id)
            raise

    def upload(self, audio: UploadSource, config: ConversationConfig | None = None) -> pb.Upload:
        """Uploads `audio` without creating a job. Only `config.raw_audio` is read from `config`."""
        raw = config.raw_audio if config and config.HasField("raw_audio") else None
        source_error: Exception | None = None

        def generate_requests() -> Iterator[pb.UploadAudioRequest]:
            nonlocal source_error
            header = pb.UploadAudioRequest.Header(size_bytes=_get_upload_size(audio), raw_audio=raw)
            yield pb.UploadAudioRequest(header=header)
            try:
                yield from _build_upload_requests(_iterate_chunks(audio))
            except Exception as error:  # gRPC would log it, and report only UNKNOWN
                source_error = error

        call = self._stub.UploadAudio.future(generate_requests())
        try:
            return call.result().upload
        except grpc.RpcError as error:
            raise source_error or convert_rpc_error(error, self._address) from None
        finally:
            call.cancel()

    def create(self, request: pb.CreateInteractionRequest) -> Interaction:
        return self._call_rpc(self._stub.CreateInteraction, request).interaction

    def get(self, id: str) -> Interaction:
        request = pb.GetInteractionRequest(id=id)
        return self._call_rpc(self._stub.GetInteraction, request).interaction

    def watch(self, id: str) -> "ResponseStream[Interaction]":
        """Returns a stream of the interaction `id` and its updates, up to a terminal state."""
        call = self._stub.WatchInteraction(pb.WatchInteractionRequest(id=id))
        return ResponseStream(call, "interaction", self._address)

    def wait(self, id: str) -> Transcript:
        """Waits for the transcript of `id`. Raises `StateError` if failed or cancelled."""
        for interaction in self.watch(id):
            _check_job_state(interaction)
        return self.transcript(id)

    def list(
        self,
        *,
        states: Iterable[Interaction.State.ValueType] = (),
        patient_id: str = "",
        encounter_id: str = "",
        created_from: datetime | None = None,
        created_before: datetime | None = None,
        page_size: int = 0,
    ) -> Generator[Interaction, None, None]:
        """Yields the matching interactions, newest first, fetching pages on demand."""
        request = pb.ListInteractionsRequest(
            states=states, patient_id=patient_id, encounter_id=encounter_id, page_size=page_size
        )
        # A naive datetime is local time, as in Python. Protobuf would interpret it as UTC.
        if created_from:
            request.created_from.FromDatetime(created_from.astimezone())
        if created_before:
            request.created_before.FromDatetime(created_before.astimezone())
        for page in self._iterate_pages(self._stub.ListInteractions, request):
            yield from page.interactions

    def transcript(self, id: str) -> Transcript:
        call = self._stub.ReadTranscript(pb.ReadTranscriptRequest(id=id))
        transcript, texts = Transcript(), []
        for page in ResponseStream[Transcript](call, "transcript", self._address):
            transcript.MergeFrom(page)
            texts.append(page.text)
        transcript.text = "".join(texts)
        return transcript

    def audio(self, id: str, offset: int = 0) -> "ResponseStream[bytes]":
        call = self._stub.ReadAudio(pb.ReadAudioRequest(id=id, offset=offset))
        return ResponseStream(call, "audio", self._address)

    def transcribe(self, id: str) -> Interaction:
        """Queues a batch job for the live, failed or cancelled `id`. Returns the interaction."""
        request = pb.TranscribeInteractionRequest(id=id)
        return self._call_rpc(self._stub.TranscribeInteraction, request).interaction

    def cancel(self, id: str) -> Interaction:
        request = pb.CancelInteractionRequest(id=id)
        return self._call_rpc(self._stub.CancelInteraction, request).interaction

    def delete(self, id: str) -> None:
        self._call_rpc(self._stub.DeleteInteraction, pb.DeleteInteractionRequest(id=id))


class ResponseStream(Iterator[T]):
    """Iterates over one field of a streaming RPC's responses. `close` is thread-safe."""

    def __init__(self, call: Any, field_name: str, address: str) -> None:
        self._call = call
        self._field_name = field_name
        self._address = address

    def __next__(self) -> T:
        with translate_rpc_errors(self._address):
            value: T = getattr(next(self._call), self._field_name)
        return value

    def close(self) -> None:
        self._call.cancel()


def _iterate_chunks(audio: UploadSource) -> Iterator[bytes]:
    return audio if isinstance(audio, Iterator) else read_chunks(audio)


def _get_upload_size(audio: UploadSource) -> int:
    """Returns the size of `audio` in bytes, or 0 if it is unknown."""
    if isinstance(audio, str | os.PathLike):
        with suppress(OSError):  # the read reports the error later
            return Path(audio).stat().st_size
    return len(audio) if isinstance(audio, bytes) else 0


def _build_upload_requests(chunks: Iterable[bytes]) -> Iterator[pb.UploadAudioRequest]:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
        for start in range(0, len(chunk), CHUNK_BYTES):
            yield pb.UploadAudioRequest(audio=chunk[start : start + CHUNK_BYTES])
    yield pb.UploadAudioRequest(end=pb.UploadAudioRequest.End(sha256=digest.hexdigest()))


def _check_job_state(interaction: Interaction) -> None:
    if interaction.state == Interaction.STATE_FAILED:
        raise StateError(interaction.error)
    if interaction.state == Interaction.STATE_CANCELLED:
        raise StateError("the interaction was cancelled")


def _wrap_unary_method(
    method: Callable[Concatenate[InteractionClient, P], T],
) -> Callable[Concatenate["AsyncInteractionClient", P], Coroutine[Any, Any, T]]:
    async def call_in_thread(
        self: "AsyncInteractionClient", /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        with open_serial_executor() as executor:
            return await executor.run(method, self.blocking, *args, **kwargs)

    return call_in_thread


def _wrap_upload_method(
    method: Callable[Concatenate[InteractionClient, UploadSource, P], T],
) -> Callable[Concatenate["AsyncInteractionClient", UploadSource, P], Coroutine[Any, Any, T]]:
    """Returns an async wrapper of `method`. Cancelling the coroutine aborts the upload."""

    async def call_in_thread(
        self: "AsyncInteractionClient", audio: UploadSource, /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        cancelled = threading.Event()

        def generate_chunks() -> Iterator[bytes]:
            for chunk in chain(_iterate_chunks(audio), [b""]):
                if cancelled.is_set():
                    raise StapesError("the upload was cancelled")
                yield chunk

        try:
            return await _wrap_unary_method(method)(self, generate_chunks(), *args, **kwargs)
        finally:
            cancelled.set()

    return call_in_thread


def _wrap_stream_method(
    method: Callable[Concatenate[InteractionClient, P], Iterator[T]],
) -> Callable[Concatenate["AsyncInteractionClient", P], AsyncGenerator[T, None]]:
    async def call_in_thread(
        self: "AsyncInteractionClient", /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[T, None]:
        items = method(self.blocking, *args, **kwargs)
        try:
            async with aclosing(iterate_in_thread(item for item in items)) as stream:
                async for item in stream:
                    yield item
        finally:
            if isinstance(items, ResponseStream):
                items.close()  # unblocks the reader thread

    return call_in_thread


class AsyncInteractionClient:
    """The methods of `InteractionClient` for asyncio. Each runs in a thread."""

    def __init__(self, blocking: InteractionClient) -> None:
        self.blocking = blocking

    submit = _wrap_upload_method(InteractionClient.submit)
    upload = _wrap_upload_method(InteractionClient.upload)
    create = _wrap_unary_method(InteractionClient.create)
    get = _wrap_unary_method(InteractionClient.get)
    watch = _wrap_stream_method(InteractionClient.watch)
    list = _wrap_stream_method(InteractionClient.list)
    transcript = _wrap_unary_method(InteractionClient.transcript)
    audio = _wrap_stream_method(InteractionClient.audio)
    transcribe = _wrap_unary_method(InteractionClient.transcribe)
    cancel = _wrap_unary_method(InteractionClient.cancel)
    delete = _wrap_unary_method(InteractionClient.delete)

    async def wait(self, id: str) -> Transcript:
        async with aclosing(self.watch(id)) as updates:
            async for interaction in updates:
                _check_job_state(interaction)
        return await self.transcript(id)
