"""The authorization rule, HTTP route and handler of each RPC. An unlisted RPC is denied."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

from typing_extensions import TypeVar

from stapes.core.async_streams import Stream
from stapes.gateway.auth import rules
from stapes.gateway.auth.request_context import RequestContext
from stapes.gateway.backend import Backend
from stapes.gateway.handlers.access import AccessHandler
from stapes.gateway.handlers.conversation import ConversationHandler
from stapes.gateway.handlers.dictation import DictationHandler
from stapes.gateway.handlers.file_transcription import transcribe_file
from stapes.gateway.handlers.interactions import InteractionHandler
from stapes.gateway.handlers.notes import NotesHandler
from stapes.gateway.handlers.profiles import ProfileHandler
from stapes.gateway.rpc_descriptors import RPCS

Request = TypeVar("Request", default=Any)
Response = TypeVar("Response", default=Any)

OPENAI_METHOD = "/openai.v1.Audio/Transcriptions"  # has no RPC, so only HTTP serves it


@dataclass(frozen=True, slots=True)
class Method(Generic[Request, Response]):
    """One RPC's route, handler and access rule, which applies to the request's `id` or `name`.

    A handler that reads either from another field must call `context.authorize` itself.
    """

    rule: rules.AccessRule
    route: str
    handler: Callable[[RequestContext, Request], Awaitable[Response] | Stream[Response]]
    is_stream: bool = False  # counts against the tenant's stream quota


def build_methods(backend: Backend) -> dict[str, Method]:
    """Returns the `Method` of every RPC, keyed by its full name, `/package.Service/Rpc`."""
    access, notes, profiles = AccessHandler(), NotesHandler(backend), ProfileHandler(backend)
    dictation, conversation = DictationHandler(backend), ConversationHandler(backend)
    interactions = InteractionHandler(backend)
    methods: dict[str, Method] = {
        "GetCaller": Method(rules.AUTHENTICATED, "GET /caller", access.get_caller),
        "CreateToken": Method(rules.AUTHENTICATED, "POST /tokens", access.create_token),
        "ListAuditRecords": Method(rules.ADMINISTER, "GET /audit", access.list_audit_records),
        "Dictate": Method(rules.DICTATE, "GET /transcribe", dictation.dictate, is_stream=True),
        "Format": Method(rules.TRANSCRIBE, "POST /format", dictation.format_text),
        "Converse": Method(rules.CONVERSE, "GET /streams", conversation.converse, is_stream=True),
        "UploadAudio": Method(
            rules.TRANSCRIBE, "POST /uploads", interactions.upload_audio, is_stream=True
        ),
        "CreateInteraction": Method(
            rules.TRANSCRIBE, "POST /transcripts", interactions.create_interaction
        ),
        "ListInteractions": Method(rules.LIST, "GET /transcripts", interactions.list_interactions),
        "GetInteraction": Method(rules.READ, "GET /transcripts/{id}", interactions.get_interaction),
        "WatchInteraction": Method(
            rules.READ, "GET /transcripts/{id}/watch", interactions.watch_interaction
        ),
        "ReadTranscript": Method(
            rules.READ, "GET /transcripts/{id}/transcript", interactions.read_transcript
        ),
        "ReadAudio": Method(rules.READ, "GET /transcripts/{id}/audio", interactions.read_audio),
        "TranscribeInteraction": Method(
            rules.CONTROL_JOB, "POST /transcripts/{id}/transcribe", interactions.enqueue_job
        ),
        "CancelInteraction": Method(
            rules.CONTROL_JOB, "POST /transcripts/{id}/cancel", interactions.cancel_interaction
        ),
        "DeleteInteraction": Method(
            rules.DELETE, "DELETE /transcripts/{id}", interactions.delete_interaction
        ),
        "SaveProfile": Method(rules.SAVE_PROFILE, "POST /profiles/{name}", profiles.save_profile),
        "GetProfile": Method(rules.ACCESS_PROFILE, "GET /profiles/{name}", profiles.get_profile),
        "ListProfiles": Method(rules.ACCESS_PROFILE, "GET /profiles", profiles.list_profiles),
        "DeleteProfile": Method(
            rules.DELETE_PROFILE, "DELETE /profiles/{name}", profiles.delete_profile
        ),
        # These two check only the scopes here. The handler audits once it has the profile name.
        "UploadLanguageModel": Method(
            rules.AccessRule(rules.ACCESS_PROFILE.scopes),
            "POST /profiles/{name}/language-model",
            profiles.upload_language_model,
            is_stream=True,
        ),
        "AdaptSpeaker": Method(
            rules.AccessRule(rules.TEACH.scopes),
            "POST /profiles/{name}/adaptation",
            profiles.adapt_speaker,
            is_stream=True,
        ),
        "Teach": Method(rules.TEACH, "POST /profiles/{name}/corrections", profiles.teach_terms),
        "Forget": Method(
            rules.DELETE_PROFILE, "POST /profiles/{name}/forget", profiles.forget_learned_data
        ),
        "ExtractEntities": Method(
            rules.TRANSCRIBE, "POST /entities", notes.extract_entities, is_stream=True
        ),
        "WriteNote": Method(rules.TRANSCRIBE, "POST /notes", notes.write_note, is_stream=True),
        "RenderNote": Method(rules.TRANSCRIBE, "POST /notes/render", notes.render_note),
        OPENAI_METHOD: Method(
            rules.TRANSCRIBE,
            "POST /v1/audio/transcriptions",
            partial(transcribe_file, backend),
            is_stream=True,
        ),
    }
    full_names = {rpc.name: full_name for full_name, rpc in RPCS.items()}
    return {full_names.get(name, name): method for name, method in methods.items()}
