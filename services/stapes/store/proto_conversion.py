"""Converts rows to API messages, and validates request fields that are stored in columns."""

from typing import Any

from sqlalchemy import Row

from stapes.errors import InvalidInputError
from stapes.v1.config_pb2 import ConversationConfig
from stapes.v1.interaction_pb2 import Interaction

MAX_LABEL_LENGTH = 200


def build_interaction(row: Row[Any], config: ConversationConfig | None = None) -> Interaction:
    message = Interaction(
        id=row.id,
        tenant=row.tenant,
        kind=Interaction.Kind.Value(f"KIND_{row.kind.upper()}"),
        state=Interaction.State.Value(f"STATE_{row.state.upper()}"),
        patient_id=row.patient_id,
        encounter_id=row.encounter_id,
        config=config,
        keep_nothing=row.keep_nothing,
        audio_bytes=row.audio_bytes,
        attempts=row.attempts,
        error=row.error,
    )
    for field, nanoseconds in (
        (message.progress, row.progress),
        (message.duration, row.duration),
        (message.create_time, row.created),
        (message.update_time, row.updated),
        (message.end_time, row.ended),
    ):
        if nanoseconds is not None:
            field.FromNanoseconds(nanoseconds)
    return message


def validate_labels(**labels: str) -> None:
    for name, label in labels.items():
        if len(label) > MAX_LABEL_LENGTH:
            raise InvalidInputError(f"{name} exceeds the limit of {MAX_LABEL_LENGTH} characters")
        if "\0" in label:  # PostgreSQL text cannot contain NUL
            raise InvalidInputError(f"{name} contains a NUL character")
