import json

import pytest

from stapes.core.transcript import Word, to_samples
from stapes.diarizer.phrase_embedding import embed_utterance
from stapes.models.loader import load_speaker_encoder
from tests.support.audio import AUDIO_DIRECTORY, load_recording


@pytest.fixture(scope="session")
def speaker_encoder(settings):
    return load_speaker_encoder(settings)


@pytest.fixture(scope="session")
def utterances():
    """Returns the audio, start and words of each utterance of the test conversation.

    The stored words are the output of the endpointer and the default conversation model.
    """
    audio = load_recording("conversation")
    rows = json.loads((AUDIO_DIRECTORY / "conversation_utterances.json").read_bytes())
    return [(audio[start:end], start, [Word(*w) for w in words]) for start, end, words in rows]


@pytest.fixture(scope="session")
def embeddings(speaker_encoder, utterances):
    return [embed_utterance(speaker_encoder, *utterance) for utterance in utterances]


@pytest.fixture(scope="session")
def expected_speakers(utterances):
    """Returns each word's speaker: 1 for the doctor, who speaks first, and 2 for the patient."""
    turns = json.loads((AUDIO_DIRECTORY / "conversation.json").read_bytes())["turns"]

    def get_speaker(word):
        def compute_overlap(turn):
            start, end = to_samples(turn["start"]), to_samples(turn["end"])
            return min(end, word.end) - max(start, word.start)

        return 1 if max(turns, key=compute_overlap)["speaker"] == "doctor" else 2

    return [get_speaker(word) for _, _, words in utterances for word in words]
