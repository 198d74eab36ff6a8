"""Keyset pagination of interactions. A page token holds the last row's `created` and `id`."""

import re
from collections.abc import Iterator

from google.protobuf.timestamp_pb2 import Timestamp
from sqlalchemy import ColumnElement, Connection, select, tuple_

from stapes.errors import InvalidInputError
from stapes.store.proto_conversion import build_interaction, validate_labels
from stapes.store.schema import NANOS_PER_SECOND, UPLOAD_STATES, interactions
from stapes.v1.interaction_pb2 import Interaction, ListInteractionsRequest, ListInteractionsResponse

DEFAULT_PAGE_SIZE = 50
MAX_PAGE_SIZE = 1000
INVALID_PAGE_TOKEN_MESSAGE = "page_token must be the next_page_token of an earlier response"
columns = interactions.c


def list_interactions(
    db: Connection, tenant: str, request: ListInteractionsRequest
) -> ListInteractionsResponse:
    size = clamp_page_size(request.page_size)
    query = select(interactions).where(columns.tenant == tenant, *_build_filters(request))
    query = query.order_by(columns.created.desc(), columns.id.desc())
    rows = db.execute(query.limit(size + 1)).all()
    return ListInteractionsResponse(
        interactions=map(build_interaction, rows[:size]),
        next_page_token=f"{rows[-2].created}-{rows[-2].id}" if len(rows) > size else "",
    )


def clamp_page_size(requested_size: int) -> int:
    return min(requested_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)


def _build_filters(request: ListInteractionsRequest) -> Iterator[ColumnElement[bool]]:
    validate_labels(patient_id=request.patient_id, encounter_id=request.encounter_id)
    yield columns.state.not_in(UPLOAD_STATES)
    if request.states:
        yield columns.state.in_([_get_state_name(state) for state in set(request.states)])
    if request.patient_id:
        yield columns.patient_id == request.patient_id
    if request.encounter_id:
        yield columns.encounter_id == request.encounter_id
    if request.HasField("created_from"):
        yield columns.created >= get_unix_nanos(request.created_from)
    if request.HasField("created_before"):
        yield columns.created < get_unix_nanos(request.created_before)
    if request.page_token:
        cursor = re.fullmatch("([0-9]{1,19})-([0-9a-f]{32})", request.page_token)
        if not cursor or int(cursor[1]) >= 2**63:
            raise InvalidInputError(INVALID_PAGE_TOKEN_MESSAGE)
        yield tuple_(columns.created, columns.id) < (int(cursor[1]), cursor[2])


def _get_state_name(state: Interaction.State.ValueType) -> str:
    if not state or state not in Interaction.State.values():
        raise InvalidInputError("states has an unspecified or unknown value")
    return Interaction.State.Name(state).removeprefix("STATE_").lower()


def get_unix_nanos(timestamp: Timestamp) -> int:
    """Returns `timestamp` in nanoseconds since the Unix epoch, clamped to 0 through 2**63 - 1."""
    return min(max(timestamp.seconds * NANOS_PER_SECOND + timestamp.nanos, 0), 2**63 - 1)
