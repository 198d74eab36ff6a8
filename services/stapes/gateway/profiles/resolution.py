"""Fills a config's defaults and profile options in place, with blocking I/O."""

from collections.abc import AsyncIterator, Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from stapes.core.stream_config import Correctors, StreamConfig
from stapes.core.transcript import Event, EventType
from stapes.errors import InvalidInputError, NotFoundError
from stapes.gateway.commands import resolve_commands
from stapes.gateway.requests import resolve_conversation, resolve_dictation
from stapes.language.tags import get_language_code
from stapes.models.routing import FORMATTED_LANGUAGES
from stapes.protocol import profile_merging
from stapes.protocol.loaded_profile import ProfileLoader, raise_profile_not_found
from stapes.v1.command_pb2 import Commands
from stapes.v1.config_pb2 import ConversationConfig, DictationConfig
from stapes.v1.conversation_pb2 import ConverseRequest
from stapes.v1.dictation_pb2 import DictateRequest
from stapes.v1.profile_pb2 import Profile

M = TypeVar("M", DictationConfig, ConversationConfig)
R = TypeVar("R", DictateRequest, ConverseRequest)
ConfigBuilder = Callable[[M, Profile], StreamConfig]


@dataclass(frozen=True, slots=True)
class ResolvedConfig(Generic[M]):
    config: StreamConfig
    merged_message: M  # includes the profile's lists and prompts, which need the `profiles` scope
    profile: Profile = field(default_factory=Profile)
    warnings: tuple[Event, ...] = ()


def resolve_dictation_config(
    message: DictationConfig,
    correctors: Correctors,
    loader: ProfileLoader = raise_profile_not_found,
) -> ResolvedConfig[DictationConfig]:
    def build_config(source: DictationConfig, profile: Profile) -> StreamConfig:
        config = resolve_dictation(source, correctors)
        _merge_commands(source.commands, profile, config.language)
        return replace(config, commands=resolve_commands(source.commands, config.language))

    return _resolve_config(message, loader, build_config, is_resumed=message.HasField("replay"))


def resolve_conversation_config(
    message: ConversationConfig, correctors: Correctors, loader: ProfileLoader, is_resumed: bool
) -> ResolvedConfig[ConversationConfig]:
    return _resolve_config(
        message, loader, lambda source, _: resolve_conversation(source, correctors), is_resumed
    )


def merge_profile_into_updates(
    messages: AsyncIterator[R], resolved: ResolvedConfig[M]
) -> AsyncIterator[R]:

    async def merge_updates() -> AsyncIterator[R]:
        async for message in messages:
            if message.HasField("keyterms"):
                keyterms = message.keyterms.keyterms
                keyterms.extend(profile_merging.get_additional_keyterms(keyterms, resolved.profile))
            elif isinstance(message, DictateRequest) and message.HasField("commands"):
                _merge_commands(message.commands, resolved.profile, resolved.config.language)
            yield message

    return merge_updates() if resolved.profile.name else messages


def _merge_commands(commands: Commands, profile: Profile, language: str) -> None:
    if get_language_code(language) in FORMATTED_LANGUAGES:
        profile_merging.merge_commands(commands, profile)


def _resolve_config(
    message: M, load_profile: ProfileLoader, build_config: ConfigBuilder[M], is_resumed: bool
) -> ResolvedConfig[M]:
    if not message.profile:
        return ResolvedConfig(build_config(message, Profile()), message)
    try:
        loaded, merged = load_profile(message.profile), deepcopy(message)
        profile_merging.merge_options(merged, loaded.profile.settings)
        profile_merging.merge_contents(merged, loaded.profile)
        config = replace(build_config(merged, loaded.profile), profile_models=loaded.models)
        profile_merging.merge_options(message, merged)
        build_config(message, Profile())  # fills the defaults into `message`
        return ResolvedConfig(config, merged, loaded.profile)
    except (NotFoundError, InvalidInputError) as error:
        if not is_resumed:
            raise
        # A resumed stream continues without the profile instead of failing, so no audio is lost.
        config = build_config(message, Profile())
        start = config.resume.finalized_offsets.get(0, 0)
        reason = f"the profile is left out: {error}"
        event = Event(EventType.CORRECTION_SKIPPED, start, start, reason)
        return ResolvedConfig(config, message, warnings=(event,))
