"""Stored profiles: their settings, learned terms and models."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from stapes.client.base import ServiceClient, wrap_async
from stapes.errors import StapesError
from stapes.protocol.messages import CHUNK_BYTES, AudioInput, read_chunks
from stapes.v1 import profile_pb2 as pb
from stapes.v1.profile_pb2_grpc import ProfileServiceStub

T = TypeVar("T")
FileInput = AudioInput  # a file's contents or path
Corrections = Iterable[tuple[str, str]]  # (transcribed text, corrected text)
Clips = Iterable[tuple[AudioInput, str]]  # (audio, corrected text)


class ProfileClient(ServiceClient):
    def __init__(self, stub: ProfileServiceStub, address: str) -> None:
        self._stub = stub
        self._address = address

    def save(
        self, name: str, settings: pb.ProfileSettings | None = None, etag: str = ""
    ) -> pb.Profile:
        """Creates the profile `name`, or updates it if `etag` is current. Returns the profile."""
        request = pb.SaveProfileRequest(name=name, etag=etag, settings=settings)
        return self._call_rpc(self._stub.SaveProfile, request).profile

    def get(self, name: str) -> pb.Profile:
        return self._call_rpc(self._stub.GetProfile, pb.GetProfileRequest(name=name)).profile

    def delete(self, name: str, etag: str = "") -> None:
        self._call_rpc(self._stub.DeleteProfile, pb.DeleteProfileRequest(name=name, etag=etag))

    def teach(self, name: str, corrections: Corrections, language: str = "") -> list[pb.Lesson]:
        pairs = [pb.TextCorrection(written=old, corrected=new) for old, new in corrections]
        request = pb.TeachRequest(name=name, corrections=pairs, language=language)
        return [*self._call_rpc(self._stub.Teach, request).lessons]

    def forget(
        self,
        name: str,
        terms: Iterable[str] = (),
        all_terms: bool = False,
        language_model: bool = False,
        adaptation: bool = False,
    ) -> pb.Profile:
        request = pb.ForgetRequest(
            name=name,
            terms=[terms] if isinstance(terms, str) else terms,
            all_terms=all_terms,
            language_model=language_model,
            adaptation=adaptation,
        )
        return self._call_rpc(self._stub.Forget, request).profile

    def upload_language_model(self, name: str, file: FileInput) -> pb.LanguageModelInfo:
        """Uploads the n-gram model `file` from `stapes adapt lm`, and returns its metadata."""
        request = pb.UploadLanguageModelRequest

        def generate_requests() -> Iterator[pb.UploadLanguageModelRequest]:
            yield request(name=name)
            yield from (request(data=chunk) for chunk in _read_file_chunks(file))
            yield request(end=request.End())

        return self._send_upload(self._stub.UploadLanguageModel, generate_requests()).language_model

    def adapt(self, name: str, clips: Clips) -> pb.AdaptationInfo:
        """Adapts the profile `name` to `clips`, and returns the adaptation's metadata.

        Raises `InvalidInputError` if accuracy on the held-out clips does not improve.
        """
        request = pb.AdaptSpeakerRequest

        def generate_requests() -> Iterator[pb.AdaptSpeakerRequest]:
            yield request(name=name)
            for audio, text in clips:
                yield request(text=text)
                yield from (request(audio=chunk) for chunk in _read_file_chunks(audio))
            yield request(end=request.End())

        return self._send_upload(self._stub.AdaptSpeaker, generate_requests()).adaptation

    def list(self) -> Iterator[pb.Profile]:
        """Yields the profiles, without their settings and learned terms."""
        request = pb.ListProfilesRequest(page_size=1000)
        for page in self._iterate_pages(self._stub.ListProfiles, request):
            yield from page.profiles

    def _send_upload(self, rpc: Callable[[Any], T], requests: Iterator[object]) -> T:
        """Returns the response of `rpc` to `requests`. Re-raises any error from `requests`."""
        source_errors: list[Exception] = []

        def generate_requests() -> Iterator[object]:
            try:
                yield from requests
            except Exception as error:
                source_errors.append(error)

        try:
            return self._call_rpc(rpc, generate_requests())
        except StapesError as error:
            raise (source_errors[0] if source_errors else error) from None


def _read_file_chunks(file: FileInput) -> Iterator[bytes]:
    for data in read_chunks(file):
        yield from (data[i : i + CHUNK_BYTES] for i in range(0, len(data), CHUNK_BYTES))


class AsyncProfileClient:
    def __init__(self, profiles: ProfileClient) -> None:
        self._blocking = profiles

    save = wrap_async(ProfileClient.save)
    get = wrap_async(ProfileClient.get)
    delete = wrap_async(ProfileClient.delete)
    teach = wrap_async(ProfileClient.teach)
    upload_language_model = wrap_async(ProfileClient.upload_language_model)
    adapt = wrap_async(ProfileClient.adapt)

    async def forget(self, name: str, terms: Iterable[str] = (), **options: Any) -> pb.Profile:
        return await asyncio.to_thread(self._blocking.forget, name, terms, **options)

    async def list(self) -> list[pb.Profile]:
        return await asyncio.to_thread(lambda: [*self._blocking.list()])
