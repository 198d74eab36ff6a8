"""Controls which parts of a profile are stored with an interaction and echoed to the caller."""

from contextlib import suppress

from stapes.core.stream_config import Correctors
from stapes.errors import NotFoundError, StorageError
from stapes.gateway.auth import rules
from stapes.gateway.auth.request_context import RequestContext
from stapes.gateway.profiles.resolution import resolve_conversation_config
from stapes.protocol.profile_merging import merge_contents, merge_options
from stapes.v1.config_pb2 import ConversationConfig


def resolve_stored_config(
    context: RequestContext, config: ConversationConfig, correctors: Correctors, key: str
) -> None:
    """Resolves `config` in place, reusing any options stored under the idempotency `key`."""
    previous = None
    if config.profile and key:
        previous = context.store.get_config_by_key(context.tenant, context.principal.subject, key)
    if previous:
        merge_options(config, previous)
    resolve_conversation_config(config, correctors, context.load_profile, previous is not None)


async def can_read_profile(context: RequestContext, profile_name: str) -> bool:
    """Returns whether the caller may read `profile_name`, and audits a permitted read."""
    if profile_name and not rules.ACCESS_PROFILE.get_denial_reason(context.principal, None, None):
        with suppress(NotFoundError, StorageError):  # the config echo must not fail a dictation
            await context.authorize(rules.ACCESS_PROFILE, profile=profile_name)
            return True
    return False


async def add_profile_contents(context: RequestContext, config: ConversationConfig) -> None:
    if await can_read_profile(context, name := config.profile):
        with suppress(NotFoundError, StorageError):
            get_profile = context.store.profiles.get_profile
            merge_contents(config, await context.executor.run(get_profile, context.tenant, name))
