"""ProfileService: stored settings, learned terms, n-gram models and speaker adaptation."""

import asyncio
import time
from collections.abc import AsyncIterator
from functools import partial
from typing import TypeVar

from stapes.core.async_streams import Stream
from stapes.core.attachments import create_attachment
from stapes.core.keyterms import MAX_KEYTERMS
from stapes.core.speaker_adaptation import AdaptationRequest, AdaptationResult
from stapes.errors import InvalidInputError, ModelError, TooLongError
from stapes.gateway.auth import rules
from stapes.gateway.auth.request_context import RequestContext
from stapes.gateway.backend import Backend
from stapes.gateway.handlers.adaptation import receive_clips
from stapes.gateway.profiles import learned_terms
from stapes.gateway.profiles.resolution import resolve_dictation_config
from stapes.gateway.profiles.term_learning import TermLearner
from stapes.gateway.request_stream import ConcurrencyLimiter, read_message
from stapes.gateway.requests import prefix_errors, resolve_language
from stapes.language import load_language
from stapes.language.tags import get_language_code
from stapes.models.routing import FORMATTED_LANGUAGES
from stapes.protocol.validation import validate_length
from stapes.rescoring.ngram.model_file import parse_model
from stapes.runtime.executors import AsyncExecutor
from stapes.v1 import profile_pb2 as pb
from stapes.v1.config_pb2 import DictationConfig

M = TypeVar("M", pb.UploadLanguageModelRequest, pb.AdaptSpeakerRequest)

MAX_SETTINGS_BYTES = 3 << 20  # so that a profile, with its learned terms, fits in one message
MAX_LANGUAGE_MODEL_BYTES = 128 << 20
MAX_CORRECTIONS = 100
MAX_PASSAGE_CHARACTERS = 5000
MAX_TEACH_CHARACTERS = 100_000
MAX_CONCURRENT_UPLOADS = 4  # each is buffered in memory
IDLE_TIMEOUT_SECONDS = 60  # short, since an idle upload occupies one of those slots


class ProfileHandler:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # Dedicated threads, so that term learning never delays a live stream.
        self._run = AsyncExecutor(4, "profiles").run
        self._upload_limiter = ConcurrencyLimiter(MAX_CONCURRENT_UPLOADS, "uploads to profiles")

    async def save_profile(
        self, context: RequestContext, request: pb.SaveProfileRequest
    ) -> pb.SaveProfileResponse:
        await self._run(self._validate_settings, request.settings)
        profile = await self._run(context.store.profiles.save_profile, context.tenant, request)
        return pb.SaveProfileResponse(profile=profile)

    async def get_profile(
        self, context: RequestContext, request: pb.GetProfileRequest
    ) -> pb.GetProfileResponse:
        profile = await self._run(context.store.profiles.get_profile, context.tenant, request.name)
        return pb.GetProfileResponse(profile=profile)

    async def list_profiles(
        self, context: RequestContext, request: pb.ListProfilesRequest
    ) -> pb.ListProfilesResponse:
        return await self._run(context.store.profiles.list_profiles, context.tenant, request)

    async def delete_profile(
        self, context: RequestContext, request: pb.DeleteProfileRequest
    ) -> pb.DeleteProfileResponse:
        profiles = context.store.profiles
        await self._run(profiles.delete_profile, context.tenant, request.name, request.etag)
        return pb.DeleteProfileResponse()

    async def teach_terms(
        self, context: RequestContext, request: pb.TeachRequest
    ) -> pb.TeachResponse:
        return await self._run(self._learn_terms, context, request)

    async def forget_learned_data(
        self, context: RequestContext, request: pb.ForgetRequest
    ) -> pb.ForgetResponse:
        if not (request.terms or request.all_terms or request.language_model or request.adaptation):
            raise InvalidInputError("expected terms, all_terms, language_model or adaptation")
        update = partial(context.store.profiles.update_profile, context.tenant, request.name)
        profile = await self._run(update, partial(_remove_learned_data, request))
        return pb.ForgetResponse(profile=profile)

    async def upload_language_model(
        self, context: RequestContext, messages: AsyncIterator[pb.UploadLanguageModelRequest]
    ) -> pb.UploadLanguageModelResponse:
        name, data = await _read_profile_name(context, rules.ACCESS_PROFILE, messages), bytearray()
        with self._upload_limiter.acquire_slot():
            async for message in _read_upload_messages(messages):
                if len(data) + len(message.data) > MAX_LANGUAGE_MODEL_BYTES:
                    raise TooLongError(f"the file exceeds {MAX_LANGUAGE_MODEL_BYTES >> 20} MB")
                data += message.data
            info = await asyncio.to_thread(_store_language_model, context, name, data)
        return pb.UploadLanguageModelResponse(language_model=info)

    async def adapt_speaker(
        self, context: RequestContext, messages: AsyncIterator[pb.AdaptSpeakerRequest]
    ) -> pb.AdaptSpeakerResponse:
        name, store = await _read_profile_name(context, rules.TEACH, messages), context.store
        with self._upload_limiter.acquire_slot():
            profile = await asyncio.to_thread(store.profiles.get_profile, context.tenant, name)
            clips = await receive_clips(_read_upload_messages(messages))
            language = resolve_language(profile.settings.language)
            result = await self._backend.run_adaptation(AdaptationRequest(language, clips))
            info = await asyncio.to_thread(_store_adaptation, context, name, result)
        return pb.AdaptSpeakerResponse(adaptation=info)

    def _validate_settings(self, settings: pb.ProfileSettings) -> None:
        # Validate a copy, since defaults filled into `settings` would be stored.
        if settings.ByteSize() > MAX_SETTINGS_BYTES:
            raise InvalidInputError(f"settings exceeds the limit of {MAX_SETTINGS_BYTES >> 20} MB")
        with prefix_errors("settings"):
            if settings.formatting.text_before:
                raise InvalidInputError("formatting.text_before is valid only in a request")
            validate_length("keyterms", settings.keyterms, MAX_KEYTERMS - learned_terms.MAX_TERMS)
            config = DictationConfig(**{key.name: value for key, value in settings.ListFields()})
            resolve_dictation_config(config, self._backend.available_correctors)

    def _learn_terms(self, context: RequestContext, request: pb.TeachRequest) -> pb.TeachResponse:
        pairs = [(correction.written, correction.corrected) for correction in request.corrections]
        for i, (old, new) in enumerate(validate_length("corrections", pairs, MAX_CORRECTIONS)):
            validate_length(f"corrections[{i}].written", old, MAX_PASSAGE_CHARACTERS, required=True)
            validate_length(f"corrections[{i}].corrected", new, MAX_PASSAGE_CHARACTERS)
        if sum(len(old) + len(new) for old, new in pairs) > MAX_TEACH_CHARACTERS:
            raise InvalidInputError(f"corrections exceeds {MAX_TEACH_CHARACTERS:,} characters")
        profile = context.store.profiles.get_profile(context.tenant, request.name)
        tag = resolve_language(request.language or profile.settings.language)
        if get_language_code(tag) not in FORMATTED_LANGUAGES:
            raise InvalidInputError(f"language must be one of {', '.join(FORMATTED_LANGUAGES)}")
        language = load_language(tag)
        learner = TermLearner(language, self._backend.load_lexicon(language.code), profile)
        updates = [update for pair in pairs for update in learner.extract_updates(*pair)]
        if any(update.term for update in updates):
            edit = partial(learned_terms.apply_updates, updates, time.time_ns())
            context.store.profiles.update_profile(context.tenant, request.name, edit)
        return pb.TeachResponse(lessons=[update.build_lesson_message() for update in updates])


async def _read_profile_name(
    context: RequestContext, rule: rules.AccessRule, messages: AsyncIterator[M]
) -> str:
    message = await read_message(messages, IDLE_TIMEOUT_SECONDS)
    if not message.HasField("name"):
        raise InvalidInputError("the first message must be name")
    await context.authorize(rule, profile=message.name)
    return message.name


async def _read_upload_messages(messages: AsyncIterator[M]) -> Stream[M]:
    while not (message := await read_message(messages, IDLE_TIMEOUT_SECONDS)).HasField("end"):
        if message.WhichOneof("request") in ("name", None):
            raise InvalidInputError("a message after the first must not be empty or set name")
        yield message


def _remove_learned_data(request: pb.ForgetRequest, profile: pb.Profile) -> None:
    learned_terms.remove_terms(profile, request.terms)
    if request.all_terms:
        profile.ClearField("learned")
    if request.language_model:
        profile.ClearField("language_model")
    if request.adaptation:
        profile.ClearField("adaptation")


def _store_language_model(
    context: RequestContext, profile_name: str, model_bytes: bytearray
) -> pb.LanguageModelInfo:
    file = create_attachment(bytes(model_bytes))
    try:
        language = parse_model(file.data, "the file").language
    except ModelError as error:
        raise InvalidInputError(str(error)) from None
    info = pb.LanguageModelInfo(sha256=file.digest, size_bytes=len(model_bytes), language=language)
    context.store.profiles.update_profile(
        context.tenant, profile_name, lambda profile: profile.language_model.CopyFrom(info), file
    )
    return info


def _store_adaptation(
    context: RequestContext, profile_name: str, result: AdaptationResult
) -> pb.AdaptationInfo:
    file = create_attachment(result.file)
    info = pb.AdaptationInfo(sha256=file.digest, held_out_words=result.word_count)
    info.errors_before, info.errors_after = result.errors_before, result.errors_after
    info.audio.FromMilliseconds(round(result.seconds * 1000))
    context.store.profiles.update_profile(
        context.tenant, profile_name, lambda profile: profile.adaptation.CopyFrom(info), file
    )
    return info
