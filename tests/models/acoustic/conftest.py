import pytest

from stapes.models.loader import load_model


@pytest.fixture(scope="module")
def tdt(settings):
    return load_model(settings.conversation_model, settings)


@pytest.fixture(scope="module")
def whisper(settings):
    return load_model("openai/whisper-tiny", settings)


@pytest.fixture(scope="module")
def wav2vec2(settings):
    return load_model("facebook/wav2vec2-base-960h", settings)
