import asyncio

import pytest

from stapes.notes.service import NotesService
from stapes.runtime.settings import Settings
from stapes.v1.clinical_pb2 import EntityConfig, NoteConfig
from stapes.v1.notes_pb2 import ExtractEntitiesRequest, Source, WriteNoteRequest


def make_source(content, language):
    if isinstance(content, str):
        return Source(text=content, language=language)
    return Source(transcript=content, language=language)


@pytest.fixture(scope="session")
def notes_service(settings):
    return NotesService(settings)


@pytest.fixture
def extract_entities(notes_service):
    def run_request(content, language="en", **config):
        request = ExtractEntitiesRequest(
            source=make_source(content, language), config=EntityConfig(**config)
        )
        return asyncio.run(notes_service.extract_entities(request))

    return run_request


@pytest.fixture
def list_entities(extract_entities):
    return lambda *arguments, **config: list(extract_entities(*arguments, **config).entities)


@pytest.fixture
def write_note():
    def run_request(
        content, language="en", llm_url=None, export=None, timeout_seconds=120, **config
    ):
        service = NotesService(Settings(llm_url=llm_url, llm_note_seconds=timeout_seconds))
        request = WriteNoteRequest(
            source=make_source(content, language), config=NoteConfig(**config), export=export
        )
        return asyncio.run(service.write_note(request))

    return run_request
