"""Finds the parts of a recording that match its written text."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from stapes.core.acoustic import AcousticOutput, Clip
from stapes.core.transcript import Word, to_samples
from stapes.errors import InvalidInputError
from stapes.language import Language
from stapes.language.spoken_form.slots import Slot, SlotType, build_slots
from stapes.models.acoustic.interface import AcousticModel
from stapes.training import recordings
from stapes.training.alignment.verification import CORRECTED_TEXT_FACTOR, AlignedSpan, SpanVerifier
from stapes.training.alignment.word_matching import WordMatch, match_words, normalize_token
from stapes.training.recordings import FRAME_SAMPLES, AlignedClip, Recording

MAX_CLIP_SAMPLES = to_samples(28)
CLIP_MARGIN_SAMPLES = to_samples(0.6)  # maximum before a clip's first word and after its last
MAX_SILENCE_SAMPLES = to_samples(3)  # a longer silence ends a clip
MIN_CLIP_WORDS = 3  # for a clip that is cut from adjacent speech
MIN_WORD_OVERLAP = 0.35  # fraction of the shorter side; unrelated consultations share about 0.1
SPOKEN_PUNCTUATION_RATIO = 0.25  # if more punctuation is recognized, the rest may be spoken too
_SEPARATOR_PATTERN = re.compile(r"""[ "“”'‘’—…%°]*""")

ProgressFn = Callable[[float], None]  # receives the completed fraction


class TextMismatchError(InvalidInputError):
    """The text does not match the recording."""


@dataclass(frozen=True, slots=True)
class Alignment:
    clips: list[AlignedClip]
    recognized_word_count: int
    aligned_word_count: int


def align_recording(
    model: AcousticModel,
    recording: Recording,
    language: Language,
    max_samples: int = MAX_CLIP_SAMPLES,
    is_corrected: bool = False,
    on_progress: ProgressFn = lambda _: None,
) -> Alignment:
    """Returns the verified clips of `recording`, or raises TextMismatchError. If `is_corrected`,
    the tolerances for recognition errors are scaled by `CORRECTED_TEXT_FACTOR`."""
    slots = build_slots(recording.text, language)
    if not any(slot.type is SlotType.WORD for slot in slots):
        raise TextMismatchError("the text has no words")
    outputs: dict[range, AcousticOutput] = {}
    for window in recordings.split_windows(recording.audio, MAX_CLIP_SAMPLES):
        clip = Clip(recording.audio[window.start : window.stop], window.start, language.code)
        [outputs[window]] = model.transcribe([clip])
        on_progress(window.stop / len(recording.audio))
    words = [normalize_token(word) for output in outputs.values() for word in output.words]
    if not words:
        raise TextMismatchError("no speech was recognized")
    matches = match_words(words, slots, {*language.command_words, *language.fillers})
    min_overlap = MIN_WORD_OVERLAP / (CORRECTED_TEXT_FACTOR if is_corrected else 1)
    _validate_overlap(words, slots, matches, min_overlap)

    is_matched = [i in matches for i, s in enumerate(slots) if recording.text[s.start] in ".,?"]
    is_dictated = is_corrected or sum(is_matched) > SPOKEN_PUNCTUATION_RATIO * len(is_matched)
    verifier = SpanVerifier(model, language, is_corrected, is_punctuation_spoken=is_dictated)
    word_windows = [window for window, output in outputs.items() for _ in output.words]
    window_slots = defaultdict(list)
    for index, word in _locate_slots(recording.text, slots, matches):
        window_slots[word_windows[word]].append((slots[index], matches.get(index)))
    clips, word_offset, aligned_count = [], 0, 0
    for window, output in outputs.items():
        spans = verifier.verify_spans(output, word_offset, window_slots[window], window)
        word_offset += len(output.words)
        for aligned, word_count in _build_clips(recording, window, spans, max_samples):
            text = aligned.text if is_dictated else aligned.text.lstrip(".,:;?!\n ").strip()
            clips.append(replace(aligned, text=text))
            aligned_count += word_count
    return Alignment(clips, len(words), aligned_count)


def _validate_overlap(
    words: Sequence[str], slots: Sequence[Slot], matches: dict[int, WordMatch], min_overlap: float
) -> None:
    exact = [(i, match.word_range) for i, match in sorted(matches.items()) if match.is_exact]
    word_count = min(len(words), sum(slot.type is SlotType.WORD for slot in slots))
    shared_count = sum(
        len(span)
        for (previous_index, previous_span), (index, span) in pairwise([(-1, range(0)), *exact])
        if word_count < 10 or (span.start == previous_span.stop and index - previous_index <= 4)
    )
    if shared_count < min_overlap * word_count:
        overlap = f"they share {shared_count / word_count:.0%} of their words"
        raise TextMismatchError(f"the text does not match the recording: {overlap}")


def _locate_slots(
    text: str, slots: Sequence[Slot], matches: dict[int, WordMatch]
) -> Iterator[tuple[int, int]]:
    """Yields (slot index, nearest recognized word index) for each slot of a spoken sentence."""
    sentences: list[list[int]] = [[]]
    for index, slot in enumerate(slots):
        sentences[-1].append(index)
        if text[slot.start] in ".?!\n":
            sentences.append([])
    word = None
    for sentence in sentences:
        content = [i for i in sentence if slots[i].type is not SlotType.PUNCTUATION]
        if matched := [i for i in content if i in matches]:
            word = matches[matched[0]].word_range.start
        is_unspoken = not matched and sum(slots[i].type is SlotType.WORD for i in sentence) > 2
        for index in sentence:
            word = matches[index].word_range.start if index in matches else word
            if word is not None and (index in matches or not is_unspoken):
                yield index, word


def _build_clips(
    recording: Recording, window: range, spans: list[AlignedSpan], max_samples: int
) -> Iterator[tuple[AlignedClip, int]]:
    """Yields (clip, recognized word count) for each run of verified `spans`."""
    words = [word for span in spans for word in span.words]
    for run in (part for r in _split_into_runs(spans) for part in _split_long_run(r, max_samples)):
        run_words = [word for span in run for word in span.words]
        spoken_text = " ".join(span.spoken_text for span in run if span.spoken_text)
        text = _render_slots(recording.text, [slot for span in run for slot in span.slots])
        min_words = min(MIN_CLIP_WORDS, len(words))
        if not (run_words and spoken_text and text) or len(run_words) < min_words:
            continue
        before = [word for word in words if word.end <= run_words[0].start]
        after = [word for word in words if word.start >= run_words[-1].end]
        start = _find_boundary(recording, before[-1], run_words[0]) if before else window.start
        end = _find_boundary(recording, run_words[-1], after[0]) if after else window.stop
        if run[0].words or not run[0].spoken_text:  # otherwise it starts with unrecognized words
            start = max(start, run_words[0].start - CLIP_MARGIN_SAMPLES)
        end = min(end, run_words[-1].end + CLIP_MARGIN_SAMPLES)
        yield AlignedClip(recording.audio[start:end], text, spoken_text, start), len(run_words)


def _split_into_runs(spans: list[AlignedSpan]) -> Iterator[list[AlignedSpan]]:
    for is_verified, group in groupby(spans, key=lambda span: span.spoken_text is not None):
        run: list[AlignedSpan] = []
        end = None
        for span in group if is_verified else ():
            if span.words and end and span.words[0].start - end > MAX_SILENCE_SAMPLES:
                yield run
                run = []
            end = span.words[-1].end if span.words else end
            run.append(span)
        yield run


def _split_long_run(run: list[AlignedSpan], max_samples: int) -> list[list[AlignedSpan]]:
    """Splits `run` recursively at the longest pause, until each part fits in `max_samples`."""
    words = [word for span in run for word in span.words]
    pauses = {
        index: after.words[0].start - before.words[-1].end
        for (_, before), (index, after) in pairwise(p for p in enumerate(run) if p[1].words)
        if words[0].start + max_samples // 5
        < after.words[0].start
        < words[-1].end - max_samples // 4
    }
    if not pauses or words[-1].end - words[0].start <= max_samples:
        return [run]
    index = max(pauses, key=pauses.__getitem__)
    return _split_long_run(run[:index], max_samples) + _split_long_run(run[index:], max_samples)


def _find_boundary(recording: Recording, word: Word, next_word: Word) -> int:
    """Returns the offset of the lowest-energy point between `word` and `next_word`."""
    start, end = word.end - 2 * FRAME_SAMPLES, next_word.start + 2 * FRAME_SAMPLES
    return recordings.find_quietest_sample(recording.audio, start, end, 3 * FRAME_SAMPLES)


def _render_slots(text: str, slots: Sequence[Slot]) -> str:
    """Returns the parts of `text` that `slots` cover, with skipped text replaced by a space."""
    parts = []
    for previous, slot in zip([None, *slots], slots, strict=False):
        gap = text[previous.end : slot.start] if previous else ""
        parts += [gap if _SEPARATOR_PATTERN.fullmatch(gap) else " ", text[slot.start : slot.end]]
    normalized = re.sub(r" ?\n ?", "\n", re.sub(r"[^\S\n]+", " ", "".join(parts)))
    return re.sub(r"\n{3,}", "\n\n", normalized)
