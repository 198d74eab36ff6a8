"""The `stapes eval` command, which scores transcripts and note ratings."""

import json
from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from stapes.cli import options
from stapes.cli.options import FileOption, NameOption
from stapes.cli.output import OutputFormat
from stapes.errors import InvalidInputError

MIN_SNR_DB, MAX_SNR_DB = -40, 100


class EvaluationMode(StrEnum):
    DICTATE = "dictate"
    TRANSCRIBE = "transcribe"


def run_evaluation(
    manifest: Annotated[
        Path | None, Argument(metavar="MANIFEST", help="JSON Lines or CSV of audio and text.")
    ] = None,
    output_format: options.Format = OutputFormat.TEXT,
    html: Annotated[Path | None, FileOption(help="Also write an HTML error report.")] = None,
    hypotheses: Annotated[
        Path | None, FileOption(help="Score this output instead of transcribing.")
    ] = None,
    against: Annotated[
        list[Path] | None, FileOption(help="Another system's output to compare. Repeatable.")
    ] = None,
    ratings: Annotated[Path | None, FileOption(help="Note ratings, for rater agreement.")] = None,
    snr: Annotated[
        list[float] | None, Option(metavar="DB", help="Mix in noise at this SNR. Repeatable.")
    ] = None,
    noise: Annotated[Path | None, FileOption(help="Noise for --snr. Default: white noise.")] = None,
    normalize: Annotated[
        bool, Option("--normalize", help="Normalize spelling and numbers, for general speech.")
    ] = False,
    similarity: Annotated[bool, Option(help="Compute the similarity of text embeddings.")] = True,
    embedding_model: Annotated[
        str | None, NameOption(help="Hugging Face name or directory. Default: MiniLM, for English.")
    ] = None,
    keyterms: options.Keyterms = None,
    use_manifest_terms: Annotated[
        bool, Option("--own-keyterms", help="Use the manifest's medical_terms as keyterms.")
    ] = False,
    mode: Annotated[
        EvaluationMode | None,
        Option(help="Pipeline to run. Default: transcribe if clips have speakers, else dictate."),
    ] = None,
    live: Annotated[bool, Option("--live", help="Dictate with low-latency endpointing.")] = False,
    vocabulary: options.Vocabulary = True,
    server: options.Server = None,
    model: options.Model = None,
) -> None:
    """Score Stapes or other systems on a manifest, or compute the agreement of note ratings."""
    from stapes.cli.clip_transcription import TranscriptionOptions, transcribe_clips
    from stapes.evaluation import read_manifest, summary
    from stapes.evaluation.hypotheses import read_system_output
    from stapes.evaluation.results import EvaluationResults, evaluate_systems

    use_vocabulary, snrs = vocabulary is not False, tuple(snr or ())
    flags = TranscriptionOptions(
        keyterms, use_manifest_terms, live, use_vocabulary, server, model, snrs, noise
    )
    output_files = [*filter(None, [hypotheses]), *(against or ())]
    if flags != TranscriptionOptions() and (hypotheses or not manifest):
        raise InvalidInputError("transcription options require a MANIFEST and no --hypotheses")
    _validate_noise_options(noise, snrs)
    if not manifest and (output_files or not ratings):
        raise InvalidInputError("MANIFEST is required, unless only --ratings is given")
    _validate_report_path(html, [manifest, ratings, keyterms, noise, *output_files])

    results = EvaluationResults()
    if ratings:
        from stapes.evaluation.agreement import compute_agreement
        from stapes.evaluation.ratings import read_ratings

        results = EvaluationResults(agreements=list(map(compute_agreement, read_ratings(ratings))))
    if manifest:
        # All input is read and validated before transcription, which is slow.
        clips = read_manifest(manifest)
        outputs = [read_system_output(file, clips) for file in output_files]
        has_speakers = any(clip.turns or clip.rttm for clip in clips)
        is_conversation = mode is EvaluationMode.TRANSCRIBE if mode else has_speakers
        embedder = None
        if similarity:
            from stapes.evaluation.similarity import load_embedder

            embedder = load_embedder(clips, embedding_model)
        if not hypotheses:
            outputs[:0] = transcribe_clips(clips, flags, is_conversation)
        scores = evaluate_systems(clips, outputs, normalize or is_conversation, embedder)
        results = replace(scores, agreements=results.agreements)
    if output_format is OutputFormat.JSON:
        print(json.dumps(summary.build_json_report(results), ensure_ascii=False))
    else:
        print(summary.format_table(results))
    if html:
        from stapes.evaluation.html_report import render_html_report

        report = render_html_report(results, str(manifest or ratings))
        html.write_text(report, encoding="utf-8", errors="replace")
    if results.failed_clip_count:
        raise Exit(1)


def _validate_noise_options(noise_path: Path | None, snrs: Sequence[float]) -> None:
    if noise_path and not snrs:
        raise InvalidInputError("--noise requires --snr")
    if not all(MIN_SNR_DB <= snr <= MAX_SNR_DB for snr in snrs):
        raise InvalidInputError(f"--snr must be from {MIN_SNR_DB} to {MAX_SNR_DB} dB")


def _validate_report_path(path: Path | None, input_paths: Sequence[Path | None]) -> None:
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise InvalidInputError(f"--html {path}: must be a file in an existing directory")
    if path and path.resolve() in {file.resolve() for file in input_paths if file}:
        raise InvalidInputError(f"--html {path}: the report would overwrite an input file")
