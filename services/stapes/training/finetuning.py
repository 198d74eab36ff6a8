"""Fine-tunes the CTC model on a site's clips. Raises an error if validation errors increase."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from stapes.core.acoustic import Samples
from stapes.errors import InvalidInputError
from stapes.evaluation.noise import mix_noise
from stapes.training.lora import LoraModel
from stapes.training.recordings import AlignedClip

LEARNING_RATE = 5e-4
NOISE_PROBABILITY = 0.5
SNR_RANGE_DB = (10, 30)
FRAMES_PER_SECOND = 12.5
LORA_SCALES = (1, 0.75, 0.5, 0.25)  # a scaled update often keeps most of the gain and forgets less

ProgressTracker = Callable[[Sequence[Any], str], Iterable[Any]]  # iterates, displaying progress
_Example = tuple[Tensor, str]  # cached activations and spoken text
_Batch = list[_Example]


@dataclass(frozen=True, slots=True)
class ValidationResult:
    name: str
    word_count: int
    errors_before: int
    errors_after: int

    def __str__(self) -> str:
        before, after = self.errors_before / self.word_count, self.errors_after / self.word_count
        rates = f"WER {before:.1%} before, {after:.1%} after"
        return f"{self.name}: {rates} ({self.word_count:,} words)"


def finetune_model(
    model: LoraModel,
    training_clips: Sequence[AlignedClip],
    validation_sets: dict[str, Sequence[AlignedClip]],
    noises: Sequence[Samples],
    epoch_count: int,
    batch_seconds: int,
    track_progress: ProgressTracker = lambda items, _: items,
) -> tuple[float, list[ValidationResult]]:
    """Trains `model` and applies the largest of `LORA_SCALES` that regresses no `validation_sets`.
    Returns (scale, validation results). Raises InvalidInputError if every scale regresses."""
    rng = Random(0)

    def add_noise(audio: Samples) -> Samples:
        if rng.random() > NOISE_PROBABILITY:
            return audio
        noise = rng.choice([*noises, None])  # None selects white noise
        return mix_noise(audio, noise, rng.uniform(*SNR_RANGE_DB), rng.getrandbits(32))

    train_set = [
        (model.compute_activations(add_noise(clip.audio)), clip.spoken_text)
        for clip in track_progress(training_clips, "Encoding")
    ]
    validation = {
        n: [(model.compute_activations(c.audio), c.spoken_text) for c in track_progress(clips, n)]
        for n, clips in validation_sets.items()
    }
    errors_before = {n: _count_errors(model, examples) for n, examples in validation.items()}
    max_frames = round(batch_seconds * FRAMES_PER_SECOND)
    batches = [b for _ in range(epoch_count) for b in _build_batches(train_set, max_frames, rng)]
    _train_model(model, batches, track_progress)

    regressions = []
    for scale in LORA_SCALES:
        model.set_scale(scale)
        results = []
        for name, examples in validation.items():
            word_count = sum(len(text.split()) for _, text in examples)
            errors = errors_before[name], _count_errors(model, examples)
            results.append(ValidationResult(name, word_count, *errors))
        regressions.append("; ".join(str(r) for r in results if r.errors_after > r.errors_before))
        if not regressions[-1]:
            return scale, results
    raise InvalidInputError(f"the fine-tuned model regressed and was not saved. {regressions[0]}")


def _train_model(model: LoraModel, batches: list[_Batch], track_progress: ProgressTracker) -> None:
    optimizer = torch.optim.AdamW(model.get_parameters(), LEARNING_RATE)
    count = len(batches)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(1, 20 * (step + 1) / count, 2 * (1 - step / count))
    )
    for batch in track_progress(batches, "Training"):
        optimizer.zero_grad()
        loss = model.compute_loss([frames for frames, _ in batch], [text for _, text in batch])
        loss.backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(model.get_parameters(), 1)
        optimizer.step()
        schedule.step()


def _build_batches(examples: list[_Example], max_frames: int, rng: Random) -> list[_Batch]:
    """Returns `examples` grouped by length into shuffled batches of about `max_frames` frames."""
    batches: list[_Batch] = [[]]
    for example in sorted(examples, key=lambda example: len(example[0]) * rng.uniform(0.8, 1.2)):
        if batches[-1] and (len(batches[-1]) + 1) * len(example[0]) > max_frames:
            batches.append([])
        batches[-1].append(example)
    return rng.sample(batches, len(batches))


def _count_errors(model: LoraModel, examples: Sequence[_Example]) -> int:
    return sum(Levenshtein.distance(model.decode_words(x), text.split()) for x, text in examples)
