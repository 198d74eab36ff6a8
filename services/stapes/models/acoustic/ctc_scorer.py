"""Scores texts against CTC posteriors. Requires only the model's vocabulary, not its weights."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stapes.core.acoustic import AcousticOutput, ScoringRequest
from stapes.core.wire_tags import wire_tags
from stapes.models.acoustic.interface import Scores
from stapes.models.acoustic.posteriors import Posteriors, expand_posteriors

NO_REPEAT_ARC = -1  # no arc of the same token ends at this arc's source offset


@wire_tags("pieces blank frame_samples")
@dataclass(frozen=True, slots=True)
class CtcVocabulary:
    tokens: tuple[str, ...]  # a space is a word boundary; special tokens are empty
    blank_id: int
    frame_samples: int


class CtcScorer:
    def __init__(self, vocabulary: CtcVocabulary) -> None:
        self._token_count = len(vocabulary.tokens)
        self._blank_id = vocabulary.blank_id
        self._frame_samples = vocabulary.frame_samples
        self._token_ids: dict[str, list[int]] = defaultdict(list)
        for index, token in enumerate(vocabulary.tokens):
            self._token_ids[token.lower()].append(index)
        self._prefixes = {token[:n] for token in self._token_ids for n in range(1, len(token) + 1)}
        self._get_arcs = lru_cache(maxsize=20_000)(self._build_arcs)

    def score(self, output: AcousticOutput, requests: Sequence[ScoringRequest]) -> Scores:
        return [self._score_texts(self._extract_window(output, r), r.texts) for r in requests]

    def _extract_window(self, output: AcousticOutput, request: ScoringRequest) -> Posteriors:
        """Returns the posteriors between the left and right context words of `request`."""
        left_words, right_words = output.get_context_words(request.start, request.end)
        first = (left_words[-1].end - output.start) // self._frame_samples if left_words else 0
        stop = (right_words[0].start - output.start) // self._frame_samples if right_words else None
        return expand_posteriors(output.frames[first:stop], self._token_count)

    def _score_texts(self, posteriors: Posteriors, texts: Sequence[str]) -> list[float]:
        """Returns the log-likelihood of each of `texts`, over all tokenizations and alignments.

        In the forward algorithm, a node is a character offset and an arc is a token between two
        nodes. One array holds the nodes of all `texts`.
        """
        # Both outer spaces are optional: models differ in which side of a word has the boundary.
        padded_texts = [f" {text.lower()} " if text else " " for text in texts]
        graphs = [self._get_arcs(text) for text in padded_texts]
        last_nodes = np.cumsum([len(text) + 1 for text in padded_texts]) - 1
        first_nodes = last_nodes - [len(text) for text in padded_texts]
        arc_counts = np.array([len(graph) for graph in graphs])
        source, target, token, repeat_arc = np.concatenate(graphs).T
        shift = np.repeat(first_nodes, arc_counts)
        source, target = source + shift, target + shift
        repeats = np.flatnonzero(repeat_arc >= 0)
        first_arcs = np.repeat(arc_counts.cumsum() - arc_counts, arc_counts)
        repeat_arcs = (repeat_arc + first_arcs)[repeats]

        peaks = posteriors.max(axis=1, keepdims=True)  # scaling each frame avoids underflow
        node_probs = np.zeros(last_nodes[-1] + 1)
        node_probs[first_nodes] = node_probs[first_nodes + 1] = 1
        arc_probs = np.zeros(len(token))
        for frame in np.exp(posteriors - peaks, dtype=np.float64):
            entry_probs = node_probs[source]
            entry_probs[repeats] -= arc_probs[repeat_arcs]  # a repeated token requires a blank
            arc_probs = (arc_probs + entry_probs) * frame[token]
            blank_probs = node_probs * frame[self._blank_id]
            node_probs = blank_probs + np.bincount(target, arc_probs, len(node_probs))
        with np.errstate(divide="ignore"):
            scores = np.log(node_probs[last_nodes] + node_probs[last_nodes - 1]) + peaks.sum()
        return list(scores.tolist())

    def _build_arcs(self, text: str) -> NDArray[np.intp]:
        """Returns rows of (source offset, target offset, token id, repeat arc index) for `text`."""
        arcs: list[tuple[int, int, int, int]] = []
        arcs_by_end: dict[tuple[int, int], int] = {}
        for source in range(len(text)):
            for target in range(source + 1, len(text) + 1):
                substring = text[source:target]
                if substring not in self._prefixes:
                    break
                for token in self._token_ids.get(substring, ()):
                    arcs_by_end[target, token] = len(arcs)
                    repeat_arc = arcs_by_end.get((source, token), NO_REPEAT_ARC)
                    arcs.append((source, target, token, repeat_arc))
        return np.array(arcs, np.intp).reshape(-1, 4)
