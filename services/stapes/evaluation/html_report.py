"""Renders the evaluation report as one HTML file without scripts or external resources."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest

from jinja2 import Environment, PackageLoader, StrictUndefined
from rapidfuzz.distance import Levenshtein

from stapes.evaluation.exact_match import extract_numbers
from stapes.evaluation.results import ALL_METRICS, EvaluationResults
from stapes.evaluation.scoring import ScoredClip
from stapes.evaluation.summary import format_p_value, get_score_value


@dataclass(frozen=True, slots=True)
class AlignedPair:
    """A run of matching words or one edit; an insertion or deletion has one empty field."""

    reference: str
    hypothesis: str


def render_html_report(results: EvaluationResults, title: str) -> str:
    environment = Environment(
        loader=PackageLoader("stapes.evaluation", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    helpers = align_words, find_number_errors, format_p_value, get_score_value, count_word_errors
    environment.globals.update({helper.__name__: helper for helper in helpers})
    clips = list(zip(*(system.scored_clips for system in results.systems), strict=True))
    clips.sort(key=lambda by_system: count_word_errors(by_system[0]), reverse=True)
    measured = {name for system in results.systems for name in system.scores}
    metrics = {name: metric for name, metric in ALL_METRICS.items() if name in measured}
    template = environment.get_template("page.html")
    return template.render(results=results, title=title, clips=clips, metrics=metrics)


def count_word_errors(scored_clip: ScoredClip) -> int:
    """Returns the WER edit count; without reference text, the inserted words (0 if RTTM)."""
    if scored_clip.counts:
        return int(scored_clip.counts["wer"][0])
    return 0 if scored_clip.clip.rttm else len(scored_clip.hypothesis_words)


def align_words(scored_clip: ScoredClip) -> Iterator[AlignedPair]:
    """Yields the aligned reference and hypothesis words of `scored_clip`, in text order."""
    if scored_clip.clip.rttm and not scored_clip.counts:
        yield AlignedPair(scored_clip.hypothesis, scored_clip.hypothesis)
        return
    for block in Levenshtein.opcodes(scored_clip.reference_words, scored_clip.hypothesis_words):
        expected = scored_clip.reference_words[block.src_start : block.src_end]
        actual = scored_clip.hypothesis_words[block.dest_start : block.dest_end]
        if block.tag == "equal":
            yield AlignedPair(" ".join(expected), " ".join(actual))
        else:
            yield from (AlignedPair(*pair) for pair in zip_longest(expected, actual, fillvalue=""))


def find_number_errors(scored_clip: ScoredClip) -> list[AlignedPair]:
    """Returns a pair for each number that differs between the reference and the hypothesis."""
    texts = (scored_clip.clip.text, scored_clip.hypothesis) if scored_clip.counts else ("", "")
    expected, actual = (extract_numbers(text, scored_clip.clip.language) for text in texts)
    return [
        AlignedPair(
            expected[edit.src_pos] if edit.tag != "insert" else "",
            actual[edit.dest_pos] if edit.tag != "delete" else "",
        )
        for edit in Levenshtein.editops(expected, actual)
    ]
