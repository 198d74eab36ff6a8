"""Fits a speaker adaptation by gradient descent, through `AdaptableModel` and without torch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from rapidfuzz.distance import Levenshtein

from stapes.core.acoustic import Adaptation, Clip, ScoringRequest, Weights, get_adaptation_spec
from stapes.core.transcript import SAMPLE_RATE, to_samples
from stapes.errors import InvalidInputError
from stapes.language import load_language
from stapes.models.acoustic.interface import AcousticModel, AdaptableModel
from stapes.training.alignment.aligner import ProgressFn, TextMismatchError, align_recording
from stapes.training.recordings import AlignedClip, Recording

MIN_TOTAL_SAMPLES, MAX_TOTAL_SAMPLES = to_samples(30), to_samples(7 * 60)
DURATION_TOLERANCE = 0.1  # on both limits, since recording lengths are approximate
MAX_CLIP_SAMPLES = to_samples(8)  # short clips give more steps for the same computation
HELD_OUT_STRIDE = 5
EPOCHS = 3
LEARNING_RATES = np.array([[0.03], [0.0045]], np.float32)  # shift, gain; activations are about 7
ADAM_BETA1, ADAM_BETA2 = 0.8, 0.98
MAX_GRADIENT_NORM = 3  # at the shifts; limits the influence of a badly recognized clip
ADAM_EPSILON = 1e-4  # large enough that well-recognized clips do not move the weights
WEIGHT_SCALES = (1, 0.5)
ALIGNMENT_PROGRESS = 0.15  # the fraction of the reported progress that alignment takes


@dataclass(frozen=True, slots=True)
class FittedAdaptation:
    adaptation: Adaptation
    audio_seconds: float  # that matched the text
    word_count: int  # in the held-out clips, on which the errors are counted
    errors_before: int
    errors_after: int


def adapt_speaker(
    model: AcousticModel,
    recordings: Sequence[Recording],
    language: str = "en",
    on_progress: ProgressFn = lambda _: None,
) -> FittedAdaptation:
    """Returns an adaptation fitted to `recordings`. Raises InvalidInputError if the duration is
    out of range, the audio does not match the text, or held-out errors do not decrease."""
    spec = get_adaptation_spec(model)
    validate_duration(recordings)
    clips = _align_recordings(model, recordings, language, on_progress)
    held_out = clips[HELD_OUT_STRIDE // 2 :: HELD_OUT_STRIDE]
    training = [clip for i, clip in enumerate(clips) if i % HELD_OUT_STRIDE != HELD_OUT_STRIDE // 2]
    word_count = sum(len(clip.spoken_text.split()) for clip in held_out)
    before, _ = _evaluate_adaptation(model, held_out, None)
    if not before:
        raise _build_rejection_error(f"the base model has 0 errors in {word_count} held-out words")

    initial = Adaptation(spec.fingerprint, np.zeros(spec.shape, np.float32))
    weights = _optimize_weights(cast(AdaptableModel, model), initial, training, on_progress)
    candidates = [Adaptation(initial.model, (weights * s).astype("f2")) for s in WEIGHT_SCALES]
    results = [(_evaluate_adaptation(model, held_out, c), c) for c in candidates]
    (after, _), best = min(results, key=lambda result: result[0])
    if after >= before:
        counts = f"{before} errors before and {after} after, in {word_count} words"
        raise _build_rejection_error(f"held-out errors did not decrease ({counts})")
    seconds = sum(len(clip.audio) for clip in clips) / SAMPLE_RATE
    return FittedAdaptation(best, seconds, word_count, before, after)


def _build_rejection_error(cause: str) -> InvalidInputError:
    advice = "Provide more audio, or use the base model"
    return InvalidInputError(f"the adaptation is rejected: {cause}. {advice}")


def validate_duration(recordings: Sequence[Recording], is_complete: bool = True) -> None:
    sample_count = sum(len(recording.audio) for recording in recordings)
    if sample_count > MAX_TOTAL_SAMPLES * (1 + DURATION_TOLERANCE):
        raise InvalidInputError("an adaptation accepts at most 7 minutes of audio")
    if is_complete and sample_count < MIN_TOTAL_SAMPLES * (1 - DURATION_TOLERANCE):
        seconds = sample_count / SAMPLE_RATE
        raise InvalidInputError(f"adaptation requires at least 30 s of audio, got {seconds:.0f} s")


def _align_recordings(
    model: AcousticModel, recordings: Sequence[Recording], language: str, on_progress: ProgressFn
) -> list[AlignedClip]:
    align = partial(align_recording, max_samples=MAX_CLIP_SAMPLES, is_corrected=True)
    clips: list[AlignedClip] = []
    for index, recording in enumerate(recordings):
        with suppress(TextMismatchError):
            clips += align(model, recording, load_language(language)).clips
        on_progress(ALIGNMENT_PROGRESS * (index + 1) / len(recordings))
    length = sum(len(clip.audio) for clip in clips)
    if length < MIN_TOTAL_SAMPLES / 2 or len(clips) <= HELD_OUT_STRIDE // 2:
        raise InvalidInputError(f"only {length / SAMPLE_RATE:.0f} s of the audio matches its text")
    return clips


def _optimize_weights(
    model: AdaptableModel, adaptation: Adaptation, clips: list[AlignedClip], on_progress: ProgressFn
) -> Weights:
    """Returns `adaptation.weights` after `EPOCHS` epochs of Adam on `clips`, one clip per step."""
    rng = np.random.default_rng(0)
    order = [int(index) for _ in range(EPOCHS) for index in rng.permutation(len(clips))]
    outputs = [model.transcribe([Clip(clip.audio)])[0] for clip in clips]
    weights = mean = variance = adaptation.weights
    for step, index in enumerate(order):
        clip = Clip(clips[index].audio, adaptation=Adaptation(adaptation.model, weights))
        text = clips[index].spoken_text
        outputs[index], gradient = model.compute_gradient(clip, text, outputs[index])
        gradient = gradient / max(float(np.linalg.norm(gradient[:, 0])), MAX_GRADIENT_NORM)
        mean = ADAM_BETA1 * mean + (1 - ADAM_BETA1) * gradient
        variance = ADAM_BETA2 * variance + (1 - ADAM_BETA2) * gradient**2
        direction = mean / (np.sqrt(variance / (1 - ADAM_BETA2 ** (step + 1))) + ADAM_EPSILON)
        weights = weights - min(1, 2 * (1 - step / len(order))) * LEARNING_RATES * direction
        on_progress(ALIGNMENT_PROGRESS + (1 - ALIGNMENT_PROGRESS) * (step + 1) / len(order))
    return weights


def _evaluate_adaptation(
    model: AcousticModel, clips: Sequence[AlignedClip], adaptation: Adaptation | None
) -> tuple[int, float]:
    """Returns the word error count and the loss of `model` on `clips`, with `adaptation`."""
    errors, loss = 0, 0.0
    for clip in clips:
        [output] = model.transcribe([Clip(clip.audio, adaptation=adaptation)])
        errors += Levenshtein.distance([w.text for w in output.words], clip.spoken_text.split())
        request = ScoringRequest(0, 2 * len(clip.audio), (clip.spoken_text,))
        loss -= model.score(output, [request])[0][0]
    return errors, loss
