"""Measures the accuracy and speed of transcription in German, French, Portuguese and Norwegian.

python -m loadtests.accuracy.languages MEASURE MANIFEST... [--clips N]

general    WER with and without the vocabulary, or with --fp32 of the unquantized model
dictation  accuracy, compared with the raw model output
detection  accuracy of language detection
speed      time, compared with faster-whisper
"""

import argparse
import asyncio
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from loadtests.accuracy.vocabulary import transcribe_clip
from loadtests.harness.server import load_audio
from stapes.app.pipeline import Pipeline
from stapes.core.formatting_options import FormattingOptions, Punctuation
from stapes.core.stream_config import Correctors, StreamConfig
from stapes.core.transcript import SAMPLE_RATE
from stapes.evaluation import Clip, read_manifest, score
from stapes.language import load_language
from stapes.language.lexicon import word_lists
from stapes.models.loader import load_model, prepare_model
from stapes.models.routing import DEFAULT_MODELS, WHISPER_MODEL, resolve_model_name
from stapes.recognizer.language_detection import select_language
from stapes.rescoring.proposers.vocabulary.terms import get_punctuation_names
from stapes.runtime.settings import load_settings
from stapes.training.ngram.tuning import CachingModel

SETTINGS = load_settings()
RATE_FIELDS = {
    "WER": "wer", "R_med": "medical_recall", "P_med": "medical_precision",
    "R_fmt": "formatted_recall", "R_punct": "punctuation_recall",
    "P_punct": "punctuation_precision",
}  # fmt: skip


@cache
def load_caching_pipeline(model_name: str) -> tuple[Pipeline, CachingModel]:
    model = CachingModel(load_model(model_name, SETTINGS))
    return Pipeline(SETTINGS.model_copy(update={"model": model_name}), model), model


def transcribe_clips(clips: Sequence[Clip], *configs: StreamConfig) -> list[list[str]]:
    """Returns a list of the raw model transcripts of `clips`, then one list per `configs` entry."""
    pipeline, model = load_caching_pipeline(resolve_model_name(configs[0], SETTINGS))
    rows = []
    for clip in clips:
        model.clear_cache()
        results = [asyncio.run(transcribe_clip(pipeline, config, clip)) for config in configs]
        raw = " ".join(word.text for output in model.get_cached_outputs() for word in output.words)
        rows.append([raw, *("".join(s.text for s in segments) for segments in results)])
    return [list(column) for column in zip(*rows, strict=True)]


def print_scores(
    title: str, clips: Sequence[Clip], hypotheses: Sequence[str], normalize: bool = False
) -> None:
    scores = score(clips, hypotheses, normalize=normalize)
    rates = ((label, getattr(scores, field)) for label, field in RATE_FIELDS.items())
    print(f"  {title:16}", *(f"{n} {r.percent:.1f} ({r.count}/{r.total})" for n, r in rates if r))


def evaluate_general_speech(
    language: str, clips: Sequence[Clip], options: argparse.Namespace
) -> None:
    config = StreamConfig(
        language, recorded=True, formatting=FormattingOptions(Punctuation.AUTOMATIC)
    )
    if options.fp32:
        transcribe = build_fp32_transcriber(resolve_model_name(config, SETTINGS))
        return print_scores("fp32", clips, [transcribe(clip) for clip in clips], normalize=True)
    texts = transcribe_clips(
        clips, replace(config, correctors=Correctors(vocabulary=False)), config
    )
    for name, column in zip(("int8, raw", "no vocabulary", "Stapes"), texts, strict=True):
        print_scores(name, clips, column, normalize=True)
    return None


@cache
def build_fp32_transcriber(model_name: str) -> Callable[[Clip], str]:
    """Returns a function that transcribes a whole clip with the unquantized model `model_name`."""
    import torch
    import transformers

    torch.set_num_threads(SETTINGS.threads)
    recognizer = transformers.pipeline(
        "automatic-speech-recognition", model_name, dtype=torch.float32
    )
    generate_options = (
        {"generate_kwargs": {"language": "no"}} if model_name == WHISPER_MODEL else {}
    )
    return lambda clip: recognizer(load_audio(clip.audio), **generate_options)["text"]


def evaluate_dictation(language: str, clips: Sequence[Clip], options: argparse.Namespace) -> None:
    raw, hypotheses = transcribe_clips(clips, StreamConfig(language, recorded=True))
    print_scores("raw model", clips, raw)
    print_scores("Stapes", clips, hypotheses)
    lexicon_words = {hypothesis.lower() for hypothesis, _, _ in word_lists.read_words(language)}
    names = get_punctuation_names(load_language(language))
    correct: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for clip, raw_text, hypothesis in zip(clips, raw, hypotheses, strict=True):
        for term in (term for term in clip.medical_terms if not contains_term(raw_text, term)):
            is_unlisted = term.lower() not in lexicon_words
            for name in ["missed terms"] + ["missed, and on no list"] * is_unlisted:
                total[name] += 1
                correct[name] += contains_term(hypothesis, term)
        for entity in clip.formatted:
            is_recognized = all(
                digits.lstrip("0") in raw_text for digits in re.findall(r"\d+", entity)
            )
            total["recognized entities"] += is_recognized or contains_term(hypothesis, entity)
            correct["recognized entities"] += contains_term(hypothesis, entity)
        expected, produced = (
            Counter(re.findall(r"\n+|[.,:?](?!\d)", t)) for t in (clip.text, hypothesis)
        )
        recognized = Counter({symbol: raw_text.lower().count(names[symbol]) for symbol in expected})
        total["recognized punctuation"] += (expected & (produced | recognized)).total()
        correct["recognized punctuation"] += (expected & produced).total()
        if options.show:
            print(f"    {raw_text!r}\n    {hypothesis!r}")
    print(
        "  correct:",
        ", ".join(f"{correct[name]} of {total[name]} {name}" for name in sorted(total)),
    )


def contains_term(text: str, term: str) -> bool:
    pattern = rf"(?<!\w){re.escape(term)}(?!\w)"
    return bool(re.search(pattern, " ".join(text.split()), re.IGNORECASE))


def evaluate_language_detection(
    language: str, clips: Sequence[Clip], options: argparse.Namespace
) -> None:
    detect = Pipeline(SETTINGS).local_stages.recognizers.detect_languages
    counts = Counter(
        select_language(detect(a), len(a))[0] for a in (load_audio(c.audio) for c in clips)
    )
    print(f"  {counts[language]} of {len(clips)} correct; {dict(counts)}")


def compare_transcription_times(
    language: str, clips: Sequence[Clip], options: argparse.Namespace
) -> None:
    """Prints the time that Stapes and faster-whisper (beam size 5) take to transcribe `clips`."""
    pipeline, baseline, config = (
        load_pipeline(),
        load_whisper_baseline(),
        StreamConfig(language, recorded=True),
    )
    asyncio.run(transcribe_clip(pipeline, config, clips[0]))
    start_time = time.perf_counter()
    for clip in clips:
        asyncio.run(transcribe_clip(pipeline, config, clip))
    stapes_seconds, start_time = time.perf_counter() - start_time, time.perf_counter()
    for clip in clips:
        list(baseline.transcribe(load_audio(clip.audio), language=language.replace("nb", "no"))[0])
    baseline_seconds = time.perf_counter() - start_time
    seconds = sum(len(load_audio(clip.audio)) for clip in clips) / SAMPLE_RATE
    print(
        f"  {seconds:.0f} s of audio: Stapes {stapes_seconds:.1f} s, "
        f"faster-whisper {baseline_seconds:.1f} s"
        f", {baseline_seconds / stapes_seconds:.1f} times as fast"
    )


@cache
def load_pipeline() -> Pipeline:
    return Pipeline(SETTINGS)


@cache
def load_whisper_baseline():
    from faster_whisper import WhisperModel

    directory = str(prepare_model(WHISPER_MODEL, SETTINGS))
    baseline = WhisperModel(directory, compute_type="int8", cpu_threads=SETTINGS.threads)
    baseline.feature_extractor = type(baseline.feature_extractor)(
        feature_size=baseline.model.n_mels
    )
    return baseline


def main() -> None:
    measures = {
        "general": evaluate_general_speech,
        "dictation": evaluate_dictation,
        "detection": evaluate_language_detection,
        "speed": compare_transcription_times,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("manifests", type=Path, nargs="+")
    parser.add_argument("--languages", nargs="+", default=list(DEFAULT_MODELS))
    parser.add_argument("--clips", type=int, help="use only the first N clips per language")
    parser.add_argument("--fp32", action="store_true", help="needs the `transformers` extra")
    parser.add_argument("--show", action="store_true", help="print each dictation")
    options = parser.parse_args()
    by_language = defaultdict(list)
    for clip in (clip for path in options.manifests for clip in read_manifest(path)):
        by_language[clip.language].append(clip)
    for language in filter(by_language.__contains__, options.languages):
        print(language, flush=True)
        measures[options.measure](language, by_language[language][: options.clips], options)


if __name__ == "__main__":
    main()
