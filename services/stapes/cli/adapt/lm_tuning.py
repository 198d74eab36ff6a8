"""Tunes the weight of an n-gram model on held-out dictations."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stapes.app.pipeline import Pipeline
from stapes.cli.output import track_progress
from stapes.core.async_streams import Stream
from stapes.core.stream_config import StreamConfig
from stapes.core.transcript import Segment
from stapes.errors import InvalidInputError
from stapes.evaluation import Clip, Report, read_manifest, score
from stapes.language import load_language
from stapes.language.lexicon.lexicon import load_lexicon
from stapes.models import loader, routing
from stapes.protocol.messages import read_chunks
from stapes.rescoring.ngram.model import NgramModel
from stapes.rescoring.proposers.ngram.proposer import NgramProposer
from stapes.runtime.settings import load_settings
from stapes.training.ngram.tuning import CANDIDATE_WEIGHTS, CachingModel, select_best_weight


def read_held_out_clips(manifest_path: Path) -> list[Clip]:
    clips = read_manifest(manifest_path)
    if not any(character.isalnum() for clip in clips for character in clip.text):
        raise InvalidInputError(f"--held-out {manifest_path} has no reference text")
    if missing := next((clip.audio for clip in clips if not clip.audio.is_file()), None):
        raise InvalidInputError(f"{manifest_path} lists {missing}, which is not a file")
    return clips


def tune_weight(model: NgramModel, clips: Sequence[Clip]) -> NgramModel:
    """Prints the WER of `clips` per candidate weight; returns `model` with the selected weight."""
    reports = evaluate_weights(model, clips, CANDIDATE_WEIGHTS)
    rates = {weight: report.wer for weight, report in reports.items() if report.wer}
    best_weight = select_best_weight(rates)
    for weight, rate in rates.items():
        labels = ["without the model"] * (not weight) + ["chosen"] * (weight == best_weight)
        line = f"weight {weight:<4g}  WER {rate.percent:5.1f}%  {rate.count}/{rate.total}"
        print(f"{line}  {', '.join(labels)}".rstrip())
    return replace(model, weight=best_weight)


def evaluate_weights(
    model: NgramModel, clips: Sequence[Clip], weights: Sequence[float]
) -> dict[float, Report]:
    """Returns a mapping from each of the n-gram `weights` to the evaluation report of `clips`."""
    settings = load_settings()
    name = routing.resolve_model_name(StreamConfig(model.language), settings)
    acoustic_model = CachingModel(loader.load_model(name, settings))
    lexicon = load_lexicon(settings.cache_dir, model.language, settings.vocabulary_dir)
    proposer = NgramProposer(model, lexicon, load_language(model.language))
    pipeline = Pipeline(settings.model_copy(update={"model": name}), acoustic_model, proposer)
    clips = [replace(clip, language=model.language) for clip in clips]
    hypotheses: dict[float, list[str]] = {weight: [] for weight in weights}
    for clip in track_progress(clips, "Dictating"):
        acoustic_model.clear_cache()
        for weight in weights:
            proposer.weight = weight
            hypotheses[weight].append(asyncio.run(_transcribe_clip(clip, pipeline)))
    return {weight: score(clips, hypotheses[weight]) for weight in weights}


async def _transcribe_clip(clip: Clip, pipeline: Pipeline) -> str:
    async def stream_chunks() -> Stream[bytes]:
        for chunk in read_chunks(clip.audio):
            yield chunk

    try:
        results = pipeline.run(StreamConfig(clip.language, recorded=True), stream_chunks())
        return "".join([result.text async for result in results if isinstance(result, Segment)])
    except InvalidInputError as error:
        raise InvalidInputError(f"{clip.audio}: {error}") from None
