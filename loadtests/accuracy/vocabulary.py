"""Scores dictations with each source of corrections, and counts the review flags.

python -m loadtests.accuracy.vocabulary MANIFEST [--live] [--rows ROW...]

Acoustic model outputs are cached, so a row's time is the cost of correction and formatting. The row
`configured` uses the environment's STAPES_LANGUAGE_MODEL and STAPES_SECOND_OPINION.
"""

import argparse
import asyncio
import random
import re
import time
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from stapes.app.pipeline import Pipeline
from stapes.core.async_streams import Stream
from stapes.core.keyterms import Keyterm
from stapes.core.stream_config import Correctors, StreamConfig
from stapes.core.stream_items import PipelineInput
from stapes.core.transcript import Segment, TokenType
from stapes.evaluation import Clip, Rate, read_manifest, score
from stapes.language import load_language
from stapes.language.lexicon import word_lists
from stapes.language.lexicon.lexicon import Lexicon, load_lexicon
from stapes.models.loader import load_model
from stapes.runtime.settings import load_settings
from stapes.training.ngram.tuning import CachingModel

ROWS = ("none", "vocabulary", "keyterms", "unrelated", "configured")


async def transcribe_clip(pipeline: Pipeline, config: StreamConfig, clip: Clip) -> list[Segment]:
    async def stream_audio() -> Stream[PipelineInput]:
        yield clip.audio.read_bytes()

    return [
        item async for item in pipeline.run(config, stream_audio()) if isinstance(item, Segment)
    ]


def sample_unrelated_terms(clips: Sequence[Clip]) -> list[str]:
    """Returns 1,000 random words from the medical word lists that do not occur in `clips`."""
    reference_words = set(re.findall(r"\w+", " ".join(clip.text for clip in clips).lower()))
    candidates = sorted(
        {word for word, _, _ in word_lists.read_words() if word.lower() not in reference_words}
    )
    return random.Random(0).sample(candidates, 1000)


def summarize_review_flags(
    clips: Sequence[Clip], segments_by_clip: Sequence[list[Segment]], lexicon: Lexicon
) -> str:
    correct_count, flagged_count, unflagged_errors = 0, 0, []
    cardinals = load_language("en").cardinals
    for clip, segments in zip(clips, segments_by_clip, strict=True):
        for segment in segments:
            for token in segment.tokens:
                words = [segment.words[index] for index in token.words]
                is_word = token.type is TokenType.WORD
                is_drug = is_word and bool(lexicon.get_drug(token.text.lower()))
                is_flagged = bool(token.review_flag) or any(word.review_flag for word in words)
                is_correct = re.search(rf"(?<!\w){re.escape(token.text)}(?!\w)", clip.text, re.I)
                if is_correct and (is_drug or any(word.text in cardinals for word in words)):
                    correct_count, flagged_count = correct_count + 1, flagged_count + is_flagged
                elif is_drug and not is_flagged:
                    unflagged_errors.append(token.text)
    return (
        f"{flagged_count} of {correct_count} correct drugs and numbers flagged; "
        f"wrong drugs unflagged: {unflagged_errors}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--live", action="store_true")
    parser.add_argument(
        "--normalize", action="store_true", help="normalize text, for general speech"
    )
    parser.add_argument("--rows", choices=ROWS, nargs="+", default=ROWS[:4])
    options = parser.parse_args()
    clips = [clip for clip in read_manifest(options.manifest) if clip.language == "en"]
    settings = load_settings()
    model = CachingModel(load_model(settings.model, settings))
    base_pipeline = Pipeline(
        settings.model_copy(update={"language_model": None, "second_opinion": None}), model
    )
    terms = {
        "keyterms": sorted({term for clip in clips for term in clip.medical_terms}),
        "unrelated": sample_unrelated_terms(clips),
    }
    uncorrected = StreamConfig(recorded=not options.live, correctors=Correctors(False))
    for clip in clips:  # fills the model's cache
        asyncio.run(transcribe_clip(base_pipeline, uncorrected, clip))
    for row in options.rows:
        pipeline = Pipeline(settings, model) if row == "configured" else base_pipeline
        config = StreamConfig(
            recorded=not options.live,
            keyterms=tuple(map(Keyterm, terms.get(row, ()))),
            correctors=Correctors(vocabulary=row != "none", second_opinion=True),
        )
        start_time = time.process_time()
        results = [asyncio.run(transcribe_clip(pipeline, config, clip)) for clip in clips]
        seconds = time.process_time() - start_time
        texts = ["".join(segment.text for segment in segments) for segments in results]
        scores = score(clips, texts, normalize=options.normalize)
        rates = [
            f"{field.name} {rate.percent:.1f} ({rate.count}/{rate.total})"
            for field in fields(scores)
            if isinstance(rate := getattr(scores, field.name), Rate)
        ]
        print(f"{row}, {seconds:.1f} core-seconds: {', '.join(rates)}")
        print(
            f"  {summarize_review_flags(clips, results, load_lexicon(settings.cache_dir))}",
            flush=True,
        )


if __name__ == "__main__":
    main()
