"""The Python client. Configs and results are the API's own typed messages."""

from stapes.client.asynchronous import AsyncClient, AsyncConversation, AsyncDictation
from stapes.client.blocking import Client
from stapes.client.conversation import Conversation
from stapes.client.dictation import Dictation
from stapes.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    PermissionDeniedError,
    StapesError,
    UnauthenticatedError,
    UnavailableError,
)
from stapes.protocol.messages import transcript_of
from stapes.v1.command_pb2 import Command, Commands, Slot, StandardCommands
from stapes.v1.config_pb2 import (
    ConversationConfig,
    CorrectionConfig,
    DictationConfig,
    Formatting,
    Keyterm,
    RawAudio,
    Replacement,
)
from stapes.v1.conversation_pb2 import ConverseResponse, Resume, Start
from stapes.v1.dictation_pb2 import DictateResponse
from stapes.v1.interaction_pb2 import Interaction
from stapes.v1.profile_pb2 import Lesson, Profile, ProfileSettings
from stapes.v1.transcript_pb2 import Event, Segment, Transcript

__all__ = [
    "AsyncClient",
    "AsyncConversation",
    "AsyncDictation",
    "Client",
    "Command",
    "Commands",
    "ConflictError",
    "Conversation",
    "ConversationConfig",
    "ConverseResponse",
    "CorrectionConfig",
    "DictateResponse",
    "Dictation",
    "DictationConfig",
    "Event",
    "Formatting",
    "Interaction",
    "InvalidInputError",
    "Keyterm",
    "Lesson",
    "NotFoundError",
    "PermissionDeniedError",
    "Profile",
    "ProfileSettings",
    "RawAudio",
    "Replacement",
    "Resume",
    "Segment",
    "Slot",
    "StandardCommands",
    "StapesError",
    "Start",
    "Transcript",
    "UnauthenticatedError",
    "UnavailableError",
    "transcript_of",
]
