"""The blocking client."""

import os
from collections.abc import Iterable
from typing import Self

from stapes.client.access import AccessClient
from stapes.client.base import ServiceClient
from stapes.client.channel import Credential, open_channel
from stapes.client.conversation import Conversation
from stapes.client.dictation import Dictation
from stapes.client.interactions import InteractionClient
from stapes.client.notes import NotesClient
from stapes.client.profiles import ProfileClient
from stapes.protocol import messages
from stapes.protocol.messages import DEFAULT_ADDRESS, AudioInput, read_chunks, transcript_of
from stapes.v1.config_pb2 import DictationConfig, Formatting
from stapes.v1.conversation_pb2 import Resume, Start
from stapes.v1.conversation_pb2_grpc import ConversationServiceStub
from stapes.v1.dictation_pb2 import FormatRequest
from stapes.v1.dictation_pb2_grpc import DictationServiceStub
from stapes.v1.profile_pb2_grpc import ProfileServiceStub
from stapes.v1.transcript_pb2 import Transcript


class Client(ServiceClient):
    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        key: Credential | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        """Opens a channel to the gRPC target `address`, such as "ipv4:HOST:PORT,HOST:PORT".

        Uses TLS for a non-loopback address or with `ca_file`, unless `address` starts with
        "https://" or "http://". `key` and `ca_file` default to STAPES_API_KEY and STAPES_CA_FILE.
        """
        self._address = address
        self._channel = open_channel(address, key, ca_file)
        self._dictation = DictationServiceStub(self._channel)
        self.interactions = InteractionClient(self._channel, address)
        self.notes = NotesClient(self._channel, address)
        self.access = AccessClient(self._channel, address)
        self.profiles = ProfileClient(ProfileServiceStub(self._channel), address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def stream(
        self, config: DictationConfig | None = None, chunks: Iterable[bytes] | None = None
    ) -> Dictation:
        """Returns a live dictation. If `chunks` is given, the stream sends them and then ends."""
        return Dictation(self._dictation, self._address, config or DictationConfig(), chunks)

    def converse(
        self, first: Start | Resume | None = None, chunks: Iterable[bytes] | None = None
    ) -> Conversation:
        """Returns a live conversation. If `chunks` is given, the stream sends them, then ends."""
        stub = ConversationServiceStub(self._channel)
        return Conversation(stub, self.interactions, self._address, first or Start(), chunks)

    def dictate(self, audio: AudioInput, config: DictationConfig | None = None) -> Transcript:
        """Returns the transcript of `audio`, a complete recording given as a path or as bytes."""
        with self.stream(messages.build_recorded_config(config), read_chunks(audio)) as stream:
            return transcript_of(stream)

    def format(
        self, text: str, language: str = "", formatting: Formatting | None = None, profile: str = ""
    ) -> Transcript:
        request = FormatRequest(
            text=text, language=language, formatting=formatting, profile=profile
        )
        return self._call_rpc(self._dictation.Format, request).transcript
