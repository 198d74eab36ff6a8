"""A live stream that reconnects and resumes after a disconnect."""

import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, Generic, Self, TypeVar

import grpc

from stapes.client.journal import Journal, JournalItem
from stapes.errors import IdleError, OverloadedError, StapesError, UnavailableError
from stapes.runtime.grpc_status import convert_rpc_error
from stapes.v1.command_pb2 import Commands
from stapes.v1.config_pb2 import Keyterm
from stapes.v1.conversation_pb2 import ConverseRequest, ConverseResponse
from stapes.v1.dictation_pb2 import DictateRequest, DictateResponse, End, Flush, Keyterms

Request = TypeVar("Request", DictateRequest, ConverseRequest)
Response = TypeVar("Response", DictateResponse, ConverseResponse)

MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.05, 2.0
CONNECT_TIMEOUT_SECONDS = 2  # covers a transient failure, yet reports a wrong address promptly
STABLE_CONNECTION_SECONDS = 10  # a connection this long ends an outage, even without new results
CONTROL_FIELDS = {Flush: "flush", Keyterms: "keyterms", Commands: "commands", End: "end"}


class LiveStream(ABC, Generic[Request, Response]):
    """A bidirectional stream. Push audio, and iterate for responses, from any thread.

    After the first response, a lost connection is retried for `retry_timeout_seconds`. If the
    stream fails, iteration yields the responses already received and then raises the error.
    """

    def __init__(
        self,
        open_call: Callable[[Iterator[Request]], Any],
        address: str,
        journal: Journal,
        retry_timeout_seconds: float,
        chunks: Iterable[bytes] | None,
    ) -> None:
        self._open_call: Callable[[Iterator[Request]], Any] = open_call
        self._address = address
        self._journal = journal
        self._retry_timeout = retry_timeout_seconds
        self._responses: queue.SimpleQueue[Response | Exception | None] = queue.SimpleQueue()
        self._call: Any = None
        self._closed = threading.Event()
        self._has_response = False  # on any connection
        self._outage_start_time: float | None = None
        self._source_error: Exception | None = None
        threading.Thread(target=self._run_receiver, daemon=True).start()
        if chunks is not None:
            threading.Thread(target=self._push_chunks, args=[chunks], daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Response:
        item = self._responses.get()
        if item is None or isinstance(item, Exception):
            self._responses.put(None)
            raise item or StopIteration
        return item

    def push(self, audio: bytes) -> None:
        """Queues `audio` for the server. Blocks while the journal holds `MAX_BYTES` (64 MB)."""
        self._journal.add_audio(audio)

    def set_keyterms(self, keyterms: Iterable[Keyterm]) -> None:
        self._journal.add_control(Keyterms(keyterms=keyterms))

    def flush(self) -> None:
        self._journal.add_control(Flush())

    def end(self) -> None:
        self._journal.add_control(End())

    def close(self) -> None:
        """Closes the connection. Unlike `end`, it does not finalize pending audio."""
        self._closed.set()
        self._journal.close()
        if self._call:
            self._call.cancel()

    @abstractmethod
    def _build_first_request(self, offset: int) -> Request | None:
        """Returns the request to resume at byte `offset`, or None if required audio was evicted."""

    @abstractmethod
    def _process_response(self, response: Response) -> list[Response]:
        """Updates the resume state from `response`. Returns the new responses to deliver."""

    def _should_reconnect_after_idle(self) -> bool:
        """Returns whether to reconnect after the server's idle timeout. An override may block."""
        return False

    def _build_request(self, first_request: Request, item: JournalItem) -> Request:
        fields: dict[str, Any] = {CONTROL_FIELDS.get(type(item), "audio"): item}
        return type(first_request)(**fields)

    def _push_chunks(self, chunks: Iterable[bytes]) -> None:
        try:
            for chunk in chunks:
                self.push(chunk)
                if self._closed.is_set():
                    return
            self.end()
        except Exception as error:
            self._source_error = None if self._closed.is_set() else error
            self.close()

    def _run_receiver(self) -> None:
        result: Exception | None = None
        try:
            self._receive_responses()
        except Exception as error:
            result = self._source_error or (None if self._closed.is_set() else error)
        self.close()
        self._responses.put(result)

    def _receive_responses(self) -> None:
        last_error = StapesError("the stream was closed")
        while not self._closed.is_set():
            offset, items = self._journal.start_replay()
            if (first_request := self._build_first_request(offset)) is None:
                break
            try:
                return self._run_connection(first_request, items)
            except grpc.RpcError as error:
                last_error = convert_rpc_error(error, self._address)
            if not self._wait_for_retry(last_error):
                break
        raise last_error

    def _wait_for_retry(self, error: StapesError) -> bool:
        if isinstance(error, IdleError):
            return self._should_reconnect_after_idle()
        is_rejected = isinstance(error, OverloadedError) and not self._has_response
        if is_rejected or not isinstance(error, UnavailableError):
            return False
        self._outage_start_time = self._outage_start_time or time.monotonic()
        outage_seconds = time.monotonic() - self._outage_start_time
        timeout_seconds = self._retry_timeout if self._has_response else CONNECT_TIMEOUT_SECONDS
        if outage_seconds > timeout_seconds:
            return False
        self._closed.wait(min(MIN_BACKOFF_SECONDS + outage_seconds / 4, MAX_BACKOFF_SECONDS))
        return True

    def _run_connection(self, first_request: Request, items: Iterator[JournalItem]) -> None:
        requests = (self._build_request(first_request, item) for item in items)
        self._call = self._open_call(chain([first_request], requests))
        if self._closed.is_set():
            self._call.cancel()
        response_time = None
        try:
            for response in self._call:
                response_time = response_time or time.monotonic()
                if response.HasField("flushed"):
                    self._journal.acknowledge_flush()
                for new_response in self._process_response(response):
                    self._outage_start_time = None
                    self._responses.put(new_response)
                self._has_response = True
                if response.HasField("ended"):
                    return
        finally:
            if response_time and time.monotonic() - response_time > STABLE_CONNECTION_SECONDS:
                self._outage_start_time = None
        raise UnavailableError("the stream stopped before the end of the audio")
