"""Compares each model on a real Triton with the same model in this process."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from stapes.core.acoustic import Adaptation, Clip, ScoringRequest
from stapes.core.transcript import to_samples
from stapes.diarizer.phrase_embedding import embed_utterance
from stapes.errors import InvalidInputError, ModelError, StapesError
from stapes.models.acoustic.ctc_scorer import CtcVocabulary
from stapes.models.loader import load_model, load_speaker_encoder
from stapes.models.triton.messages import ModelMetadata, TranscribeRequest
from stapes.models.triton.replica_pool import get_triton_pool
from tests.support.audio import load_recording
from tests.support.polling import wait_until
from tests.support.triton import TritonServer

pytestmark = pytest.mark.servers
WHISPER_TINY = "openai/whisper-tiny"
SENTENCE_CLIP = Clip(load_recording("sentence"), to_samples(100))


@pytest.fixture(scope="module")
def triton(tmp_path_factory):
    models = "ctc", "tdt", WHISPER_TINY, "speaker"
    with TritonServer(tmp_path_factory.mktemp("triton"), *models).run_in_background() as server:
        yield server


@pytest.fixture(scope="module")
def remote_settings(triton, settings, tmp_path_factory):
    """Returns settings that use Triton, with an empty model cache."""
    overrides = {"triton_address": triton.address, "cache_dir": tmp_path_factory.mktemp("cache")}
    return settings.model_copy(update=overrides)


@pytest.fixture
def remote_ctc_model(remote_settings):
    return load_model(remote_settings.model, remote_settings)


def transcribe_clips_concurrently(model, clips):
    with ThreadPoolExecutor(len(clips)) as executor:
        return [executor.submit(model.transcribe, [clip]) for clip in clips]


def transcribe_and_count_batches(triton, model, clips):
    """Returns the output for each of `clips`, and how many batches Triton's CTC model ran."""
    request_count, batch_count = triton.get_inference_counts("ctc")
    futures = transcribe_clips_concurrently(model, clips)
    wait_until(lambda: triton.get_inference_counts("ctc")[0] >= request_count + len(clips))
    outputs = [future.result()[0] for future in futures]
    return outputs, triton.get_inference_counts("ctc")[1] - batch_count


@pytest.mark.parametrize("family", ["ctc", "tdt", "whisper"])
def test_words_and_scores_match_local_model(triton, remote_settings, settings, model, family):
    names = {"ctc": settings.model, "tdt": settings.conversation_model, "whisper": WHISPER_TINY}
    name = names[family]
    local_model = model if family == "ctc" else load_model(name, settings)
    remote_model = load_model(name, remote_settings)

    [local_output] = local_model.transcribe([SENTENCE_CLIP])
    [remote_output] = remote_model.transcribe([SENTENCE_CLIP])
    word = local_output.words[3]
    requests = [ScoringRequest(word.start, word.end, ("chest", "just", "", "7€"))]
    initial_counts = triton.get_inference_counts(family)

    assert len(local_output.words) == 9
    assert remote_output.words == local_output.words
    assert np.array_equal(remote_output.frames, local_output.frames)
    assert remote_model.score(remote_output, requests) == local_model.score(local_output, requests)
    max_edits = getattr(local_model, "max_edits_per_utterance", None)
    assert remote_model.max_edits_per_utterance == max_edits
    assert triton.get_inference_counts(family) == initial_counts, "scoring must use its own queue"
    assert not any(remote_settings.cache_dir.iterdir())


def test_speaker_embeddings_match_local_model(remote_settings, settings, model):
    [output] = model.transcribe([SENTENCE_CLIP])
    arguments = SENTENCE_CLIP.audio, SENTENCE_CLIP.start, output.words
    local_embeddings = embed_utterance(load_speaker_encoder(settings), *arguments)
    remote_embeddings = embed_utterance(load_speaker_encoder(remote_settings), *arguments)
    assert len(local_embeddings.phrases)
    assert remote_embeddings.to_bytes() == local_embeddings.to_bytes()


def test_only_whisper_detects_language(remote_settings, settings):
    probabilities = load_model(WHISPER_TINY, remote_settings).detect_language(SENTENCE_CLIP.audio)
    assert max(probabilities, key=probabilities.get) == "en"
    with pytest.raises(StapesError, match="does not support language detection"):
        load_model(settings.model, remote_settings).detect_language(SENTENCE_CLIP.audio)


def test_ragged_batches_match_unbatched_results(triton, remote_ctc_model, model):
    durations = 2, 1, 1.9, 1.1, 1.5, 1.2, 1.4, 1.3  # all distinct, so every shared batch is ragged
    clips = [Clip(load_recording("plain")[: to_samples(seconds)]) for seconds in durations]

    outputs, batch_count = transcribe_and_count_batches(triton, remote_ctc_model, clips)

    assert batch_count < len(clips) - 1
    for clip, output in zip(clips, outputs, strict=True):
        [unbatched_output] = model.transcribe([clip])
        assert unbatched_output.words
        assert output.words == unbatched_output.words


def test_adapted_batches_match_unbatched_results(triton, remote_ctc_model, model):
    spec = remote_ctc_model.adaptation_spec
    weights = np.random.default_rng(0).normal(0, 0.05, (2, *spec.shape)).astype("f2")
    adaptations = [None, *(Adaptation(spec.fingerprint, matrix) for matrix in weights)] * 2
    audio = load_recording("at_present")
    clips = [Clip(audio, adaptation=adaptation) for adaptation in adaptations]

    outputs, batch_count = transcribe_and_count_batches(triton, remote_ctc_model, clips)

    assert batch_count < len(clips)
    frames = [output.frames.tobytes() for output in outputs]
    assert frames == [output.frames.tobytes() for output in model.transcribe(clips)]
    assert len(set(frames)) == 3
    mismatched_clip = Clip(audio, adaptation=Adaptation("another", weights[0]))
    with pytest.raises(InvalidInputError, match="fitted on another model"):
        remote_ctc_model.transcribe([mismatched_clip])


def test_gradient_matches_local_model(remote_ctc_model, model):
    spec = model.adaptation_spec
    zero_adaptation = Adaptation(spec.fingerprint, np.zeros(spec.shape, "f4"))
    clip = Clip(load_recording("at_present"), adaptation=zero_adaptation)
    arguments = clip, "a pleasant", model.transcribe([clip])[0]
    _, remote_gradient = remote_ctc_model.compute_gradient(*arguments)
    assert remote_gradient.any()
    assert np.array_equal(remote_gradient, model.compute_gradient(*arguments)[1])


def test_invalid_clip_does_not_fail_its_batch(remote_settings):
    remote_model = load_model(WHISPER_TINY, remote_settings)
    oversized_clip = Clip(np.ones(to_samples(31), np.float32))
    unknown_language_clip = replace(SENTENCE_CLIP, language="xx")

    first, oversized, unknown_language, last = transcribe_clips_concurrently(
        remote_model, [SENTENCE_CLIP, oversized_clip, unknown_language_clip, SENTENCE_CLIP]
    )

    assert len(first.result()[0].words) == len(last.result()[0].words) == 9
    assert str(oversized.exception()) == "Triton: internal error: ValueError"
    assert isinstance(unknown_language.exception(), InvalidInputError)


def test_transcript_text_is_absent_from_log_and_errors(triton, remote_settings):
    remote_model = load_model(WHISPER_TINY, remote_settings)
    [output] = remote_model.transcribe([SENTENCE_CLIP])
    malformed_output = replace(output, frames=np.array(["shortness"]))  # NumPy's error quotes it

    with pytest.raises(StapesError, match=r"^Triton: internal error: ValueError$"):
        remote_model.score(malformed_output, [ScoringRequest(0, 1, ("shortness",))])

    assert "failed with ValueError" in triton.read_log()
    assert "shortness" not in triton.read_log()
    assert "Exception ignored" not in triton.read_log()


def test_unserved_model_is_rejected(remote_settings):
    with pytest.raises(ModelError, match=r"does not serve our/model. It serves: .*parakeet-ctc"):
        load_model("our/model", remote_settings)


def test_stale_metadata_checksum_is_rejected(remote_settings):
    stale_checksum = ModelMetadata(CtcVocabulary(("", "a"), 0, 1280), None).compute_checksum()
    with pytest.raises(StapesError, match="has changed"):
        get_triton_pool(remote_settings).send_request(
            remote_settings.model, TranscribeRequest([SENTENCE_CLIP], stale_checksum)
        )


def test_client_does_not_require_torch(triton):
    program = f"""
import sys
sys.modules["torch"] = sys.modules["transformers"] = sys.modules["ctranslate2"] = None
from stapes.models.loader import load_model
from stapes.runtime.settings import Settings
from stapes.core.acoustic import Clip
from tests.support.audio import load_recording
settings = Settings(triton_address="{triton.address}")
[output] = load_model(settings.model, settings).transcribe([Clip(load_recording("no"))])
print(output.words[0].text)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "no\n"
