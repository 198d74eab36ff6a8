"""Tests the notes API through a real gRPC server, with recorded speech."""

import asyncio
import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from stapes.client import Client
from stapes.core.transcript import to_samples
from stapes.errors import InvalidInputError, NotFoundError
from stapes.gateway.handlers.batch import transcribe_recording
from stapes.store.settings import StoreSettings
from stapes.store.store import Store
from stapes.v1.clinical_pb2 import EntityConfig, NoteConfig, NotesConfig
from stapes.v1.conversation_pb2 import Resume
from stapes.v1.notes_pb2 import Export, Source
from tests.store.factories import run_worker
from tests.support.audio import build_speech, encode_pcm, load_recording, to_seconds
from tests.support.conversation import build_raw_start, get_response_types

NOTES = NotesConfig(entities=EntityConfig(), note=NoteConfig())
# Start and end seconds of excerpts of the recorded conversation, cut at phrase boundaries.
COMPLAINT_RANGE = 3.3, 7.4  # patient: "I have had a cough for three days, and ..."
QUESTION_RANGE = 8.05, 10.61  # the doctor's whole turn: with less, diarization is marginal
ANSWER_RANGE = 10.61, 11.2  # patient: "Yes,"
PAUSE_SECONDS = 1


class FailingNotesService:
    async def extract_entities(self, request):
        raise RuntimeError(request.source.transcript.segments[0].text)


def load_excerpt(start_seconds, end_seconds):
    return load_recording("conversation")[to_samples(start_seconds) : to_samples(end_seconds)]


@pytest.fixture(scope="module")
def conversation(address):
    start = build_raw_start(notes=NOTES)
    start.patient_id = "p-3"
    pause, ranges = build_speech(PAUSE_SECONDS), (COMPLAINT_RANGE, QUESTION_RANGE, ANSWER_RANGE)
    parts = [part for seconds in ranges for part in (pause, load_excerpt(*seconds))]
    audio = encode_pcm(np.concatenate(parts))
    with Client(address) as client, client.converse(start, [audio]) as stream:
        responses = list(stream)
    return stream.interaction_id, responses


def test_conversation_emits_and_persists_notes(client, conversation):
    interaction_id, responses = conversation
    assert get_response_types(responses)[-3:] == ["notes", "relabeled", "ended"]
    notes = responses[-3].notes
    entities = {entity.text: entity for entity in notes.entities}
    turn_start = PAUSE_SECONDS
    turn_end = turn_start + COMPLAINT_RANGE[1] - COMPLAINT_RANGE[0]
    cough = entities["cough"]
    assert turn_start < to_seconds(cough.start) < to_seconds(cough.end) < turn_end
    assert (cough.speaker, entities["fever"].speaker) == ("S1", "S2")
    assert entities["fever"].answer_segment_id and not entities["fever"].uncertain
    [citation] = notes.note.sections[0].statements[0].citations
    assert to_seconds(citation.start) == pytest.approx(turn_start, abs=0.5)

    assert client.interactions.transcript(interaction_id).notes == notes
    with client.converse(Resume(interaction_id=interaction_id), []) as resumed:
        assert [response.notes for response in resumed if response.HasField("notes")] == [notes]


def test_note_from_stored_interaction_has_patient_id(client, conversation):
    interaction_id, responses = conversation
    result = client.notes.write(
        Source(interaction_id=interaction_id), export=Export(format=Export.FORMAT_FHIR)
    )
    assert result.note == responses[-3].notes.note
    assert json.loads(result.text)["entry"][1]["resource"]["identifier"] == [{"value": "p-3"}]
    assert "cough for three days" in client.notes.render(result.note)
    with pytest.raises(NotFoundError):
        client.notes.entities(Source(interaction_id="0" * 32))


@pytest.mark.parametrize("is_failing", [False, True])
async def test_job_transcript_includes_notes_or_notes_error(client, pipeline, is_failing):
    backend = (
        replace(pipeline.create_backend(), notes=FailingNotesService())
        if is_failing
        else pipeline.create_backend()
    )
    config = build_raw_start(notes=NOTES).config
    job = await asyncio.to_thread(
        client.interactions.submit, encode_pcm(build_speech("at_present", 0.4)), config
    )
    with Store(StoreSettings()) as store:
        async with run_worker(store, partial(transcribe_recording, backend)):
            transcript = await asyncio.to_thread(client.interactions.wait, job.id)
    assert "present" in transcript.text
    assert transcript.notes.error == ("internal error: RuntimeError" if is_failing else "")
    assert len(transcript.notes.note.sections) == (0 if is_failing else 4)


def test_unknown_template_is_rejected_before_audio(client):
    start = build_raw_start(notes=NotesConfig(note=NoteConfig(template_name="letter")))
    with (
        pytest.raises(InvalidInputError, match="template_name"),
        client.converse(start, []) as stream,
    ):
        list(stream)
