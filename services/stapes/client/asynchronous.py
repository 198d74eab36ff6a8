"""The asyncio client.

It runs the blocking client in threads. With grpc.aio, a write that races the server's error
overwrites the status, so an invalid file would sometimes be reported as an internal error.
"""

import asyncio
import os
from collections.abc import Iterable
from typing import Generic, Self

from stapes.client.access import AsyncAccessClient
from stapes.client.blocking import Client
from stapes.client.channel import Credential
from stapes.client.conversation import Conversation
from stapes.client.dictation import Dictation
from stapes.client.interactions import AsyncInteractionClient
from stapes.client.live_stream import LiveStream, Request, Response
from stapes.client.notes import AsyncNotesClient
from stapes.client.profiles import AsyncProfileClient
from stapes.protocol import messages
from stapes.protocol.messages import DEFAULT_ADDRESS, AudioInput, read_chunks, transcript_of
from stapes.runtime.executors import AsyncExecutor
from stapes.v1.command_pb2 import Commands
from stapes.v1.config_pb2 import DictationConfig, Formatting, Keyterm
from stapes.v1.conversation_pb2 import ConverseRequest, ConverseResponse, Resume, Start
from stapes.v1.dictation_pb2 import DictateRequest, DictateResponse
from stapes.v1.transcript_pb2 import Transcript


class AsyncStream(Generic[Request, Response]):
    """A live stream. Iterate over it for responses, while another task pushes audio."""

    def __init__(self, stream: LiveStream[Request, Response]) -> None:
        self._stream: LiveStream[Request, Response] = stream
        self._reader, self._writer = AsyncExecutor(1), AsyncExecutor(1)
        self._pending_read: asyncio.Future[Response | None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Response:
        # A cancelled read, such as after a timeout, keeps its response for the next call.
        self._pending_read = self._pending_read or self._reader.run(
            lambda: next(self._stream, None)
        )
        await asyncio.wait([self._pending_read])
        future, self._pending_read = self._pending_read, None
        if (response := future.result()) is None:
            raise StopAsyncIteration
        return response

    async def push(self, audio: bytes) -> None:
        await self._writer.run(self._stream.push, audio)

    async def set_keyterms(self, keyterms: Iterable[Keyterm]) -> None:
        await self._writer.run(self._stream.set_keyterms, keyterms)

    async def flush(self) -> None:
        await self._writer.run(self._stream.flush)

    async def end(self) -> None:
        await self._writer.run(self._stream.end)

    def close(self) -> None:
        """Closes the connection. Unlike `end`, it does not finalize pending audio."""
        if self._pending_read:
            self._pending_read.cancel()
        self._stream.close()
        self._reader.shutdown(wait=False)
        self._writer.shutdown(wait=False)


class AsyncDictation(AsyncStream[DictateRequest, DictateResponse]):
    def __init__(self, stream: Dictation) -> None:
        super().__init__(stream)
        self._dictation = stream

    async def set_commands(self, commands: Commands) -> None:
        await self._writer.run(self._dictation.set_commands, commands)


class AsyncConversation(AsyncStream[ConverseRequest, ConverseResponse]):
    def __init__(self, stream: Conversation) -> None:
        super().__init__(stream)
        self._conversation = stream
        self.unacknowledged = stream.unacknowledged

    @property
    def interaction_id(self) -> str:
        return self._conversation.interaction_id


class AsyncClient:
    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        key: Credential | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        self._client = Client(address, key, ca_file)
        self.access = AsyncAccessClient(self._client.access)
        self.notes = AsyncNotesClient(self._client.notes)
        self.profiles = AsyncProfileClient(self._client.profiles)
        self.interactions = AsyncInteractionClient(self._client.interactions)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def stream(self, config: DictationConfig | None = None) -> AsyncDictation:
        return AsyncDictation(self._client.stream(config))

    def converse(self, first: Start | Resume | None = None) -> AsyncConversation:
        return AsyncConversation(self._client.converse(first))

    async def dictate(self, audio: AudioInput, config: DictationConfig | None = None) -> Transcript:
        """Returns the transcript of `audio`, a complete recording given as a path or as bytes."""
        call = self._client.stream(messages.build_recorded_config(config), read_chunks(audio))
        async with AsyncDictation(call) as stream:
            return transcript_of([response async for response in stream])

    async def format(
        self, text: str, language: str = "", formatting: Formatting | None = None, profile: str = ""
    ) -> Transcript:
        return await asyncio.to_thread(self._client.format, text, language, formatting, profile)
