"""Scores a set of dictations with no LLM, with two stubs, and with a real LLM if given its URL.

python -m loadtests.accuracy.llm_ablation MANIFEST [--url http://127.0.0.1:8000/v1 --seconds 120]
"""

import argparse
import asyncio
from collections.abc import Sequence
from pathlib import Path

from loadtests.harness.llm_stubs import build_adversarial_stub, build_oracle_stub, serve_stub
from stapes.app.pipeline import Pipeline
from stapes.core.async_streams import Stream
from stapes.core.stream_config import Correctors, StreamConfig
from stapes.core.stream_items import PipelineInput, PipelineOutput
from stapes.core.transcript import CorrectionSource, Event, EventType, Segment
from stapes.evaluation import Clip, read_manifest, score
from stapes.runtime.settings import Settings

ROWS = ("none", "hostile", "knowing", "real")


async def dictate_clip(
    pipeline: Pipeline, clip: Clip, correctors: Correctors
) -> list[PipelineOutput]:
    async def stream_audio() -> Stream[PipelineInput]:
        yield clip.audio.read_bytes()

    config = StreamConfig(clip.language, recorded=True, correctors=correctors)
    return [result async for result in pipeline.run(config, stream_audio())]


async def evaluate_llm_correction(
    row_name: str, clips: Sequence[Clip], llm_url: str | None, options: argparse.Namespace
) -> None:
    pipeline = Pipeline(Settings(llm_url=llm_url, llm_seconds=options.seconds))
    correctors = Correctors(vocabulary=not options.no_vocabulary, llm=bool(llm_url))
    texts, edits, skipped_count, final_count = [], [], 0, 0
    for clip in clips:
        results = await dictate_clip(pipeline, clip, correctors)
        segments = [result for result in results if isinstance(result, Segment)]
        texts.append("".join(segment.text for segment in segments))
        final_count += len(segments)
        skipped_count += sum(
            isinstance(result, Event) and result.type is EventType.CORRECTION_SKIPPED
            for result in results
        )
        edits += [
            f"{word.correction.original_text} > {word.text}"
            for segment in segments
            for word in segment.words
            if word.correction and word.correction.source is CorrectionSource.LLM
        ]
    scores = score(clips, texts)
    rates = scores.medical_recall, scores.medical_precision, scores.wer
    recall, precision, wer = (f"{rate.percent:.1f}" if rate else "-" for rate in rates)
    print(f"{row_name}: R_med {recall}, precision {precision}, WER {wer}")
    print(
        f"  {skipped_count} of {final_count} finals skipped; "
        f"{len(edits)} words from the LLM: {edits}"
    )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help='each clip needs a "spoken" field')
    parser.add_argument("--url", help="base URL of a real LLM")
    parser.add_argument("--seconds", type=float, default=120, help="LLM timeout per final")
    parser.add_argument("--no-vocabulary", action="store_true")
    parser.add_argument("--only", choices=ROWS, nargs="+", default=ROWS)
    options = parser.parse_args()
    clips = read_manifest(options.manifest)
    with (
        serve_stub(build_adversarial_stub()) as adversarial,
        serve_stub(build_oracle_stub([clip.spoken for clip in clips])) as oracle,
    ):
        for name, url in zip(ROWS, (None, adversarial.url, oracle.url, options.url), strict=True):
            if name in options.only and (url or name == "none"):
                await evaluate_llm_correction(name, clips, url, options)


if __name__ == "__main__":
    asyncio.run(main())
