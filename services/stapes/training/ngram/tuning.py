"""Tunes the n-gram weight on held-out audio."""

from collections.abc import Mapping, Sequence

from stapes.core.acoustic import AcousticOutput, Clip, ScoringRequest
from stapes.evaluation import Rate
from stapes.models.acoustic.interface import AcousticModel, Scores

CANDIDATE_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0)  # higher ones replace rare words with corpus words


class CachingModel:
    def __init__(self, model: AcousticModel) -> None:
        self._model = model
        self.max_edits_per_utterance: int | None = getattr(model, "max_edits_per_utterance", None)
        self._outputs: dict[tuple[int, int], AcousticOutput] = {}

    def clear_cache(self) -> None:
        self._outputs.clear()

    def get_cached_outputs(self) -> list[AcousticOutput]:
        """Returns the longest cached output for each start offset, by ascending start offset."""
        outputs = sorted(self._outputs.values(), key=lambda o: (o.start, len(o.frames)))
        return list({output.start: output for output in outputs}.values())

    def transcribe(self, clips: Sequence[Clip]) -> list[AcousticOutput]:
        keys = [(clip.start, hash(clip.audio.tobytes())) for clip in clips]
        for key, clip in zip(keys, clips, strict=True):
            if key not in self._outputs:
                [self._outputs[key]] = self._model.transcribe([clip])
        return [self._outputs[key] for key in keys]

    def score(self, output: AcousticOutput, requests: Sequence[ScoringRequest]) -> Scores:
        return self._model.score(output, requests)


def select_best_weight(error_rates: Mapping[float, Rate]) -> float:
    """Returns the weight with the fewest errors in `error_rates`; on a tie, the lowest weight."""
    return min(error_rates, key=lambda weight: (error_rates[weight].count, weight))
