"""Scores a text with a transducer, as a replacement for the words recognized in a span.

Texts have no case or punctuation, so a score sums over all tokenizations, in either case, with any
punctuation between words. Beam search keeps `BEAM_SIZE` tokenizations per text, and the forward
algorithm sums each over all alignments with the frames within `MARGIN_FRAMES` of the span.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from stapes.core.acoustic import AcousticOutput, ScoringRequest
from stapes.models.acoustic.parakeet.encoder import Encoder
from stapes.models.acoustic.parakeet.transducer import Floats, Transducer

PUNCTUATION = ".,?!:"
MARGIN_FRAMES = 4  # on each side of the span
CONTEXT_TOKENS = 6  # before the span; earlier tokens barely affect the predictor
TOP_K_PER_FRAME = 24  # tokens that approximate the full vocabulary in each softmax
BEAM_SIZE = 4  # per text
BEAM_THRESHOLD = 8.0  # nats
LENGTH_BONUS = 2.0  # nats per character, which offsets the cost of a longer prefix

Probabilities = NDArray[np.float64]  # one per frame of the window, and one for past its end


class _Window(NamedTuple):
    frames: Floats
    context: list[int]  # the tokens before the window
    next_word: list[int]  # the tokens that can start the word after the window
    next_frame: int  # the first frame at which that word can start


class _Hypothesis(NamedTuple):
    text_index: int
    offset: int  # characters consumed
    row: int  # in the predictor's batch
    probs: Probabilities
    is_punctuation: bool = False  # the last token


_Candidate = tuple[int, _Hypothesis]  # a token, and the hypothesis that it produces


class TransducerScorer:
    def __init__(self, directory: Path, encoder: Encoder, transducer: Transducer) -> None:
        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self._transducer = transducer
        self._stride = encoder.frame_samples
        self._token_ids: dict[str, list[int]] = defaultdict(list)
        for index, token in enumerate(encoder.tokens):
            self._token_ids[token.lower()].append(index)
        self._token_ids[" "] += self._token_ids["-"]  # "follow-up" matches "follow up"
        self._max_token_length = max(map(len, self._token_ids))
        self._punctuation_ids = [i for char in PUNCTUATION for i in self._token_ids.get(char, ())]

    def score_request(self, output: AcousticOutput, request: ScoringRequest) -> list[float]:
        texts = ["".join(f" {word}" for word in text.lower().split()) for text in request.texts]
        unique, window = list(dict.fromkeys(texts)), self._extract_window(output, request)
        totals = self._run_beam_search(window, unique) if texts else []
        scores = [math.log(total) if total else -math.inf for total in totals]
        return [scores[unique.index(text)] for text in texts]

    def _extract_window(self, output: AcousticOutput, request: ScoringRequest) -> _Window:
        def get_frame(sample: int) -> int:
            return min(max(0, (sample - output.start) // self._stride), len(output.frames))

        before, after = output.get_context_words(request.start, request.end)
        # One frame early, since a word's end is rounded up to give it a nonzero duration.
        previous_end = get_frame(before[-1].end) - 1 if before else 0
        first = max(get_frame(request.start) - MARGIN_FRAMES, previous_end)
        stop = get_frame(request.end) + MARGIN_FRAMES
        context = self._tokenizer.encode(" ".join(w.text for w in before[-CONTEXT_TOKENS:])).ids
        next_word, next_frame = [], 0
        if after and get_frame(after[0].start) < stop:
            stop = get_frame(after[0].start) + 2
            next_frame = max(0, stop - 3 - first)
            next_word = [token for token, _ in self._find_arcs(f" {after[0].text.lower()}", 0)]
        frames = output.frames[min(first, len(output.frames) - 1) : stop]
        return _Window(frames, context[-CONTEXT_TOKENS:], next_word, next_frame)

    def _find_arcs(self, text: str, offset: int) -> Iterator[tuple[int, int]]:
        """Yields (token id, end offset) for each token that matches `text` at `offset`."""
        for stop in range(offset + 1, min(offset + self._max_token_length, len(text)) + 1):
            for token in self._token_ids.get(text[offset:stop], ()):
                yield token, stop

    def _run_beam_search(self, window: _Window, texts: Sequence[str]) -> list[float]:
        """Returns the probability of each of `texts` given the frames and context in `window`."""
        transducer, frames, frame_count = self._transducer, window.frames, len(window.frames)
        arcs = [[list(self._find_arcs(text, n)) for n in range(len(text) + 1)] for text in texts]
        predictions, state = transducer.initialize_state(window.context)
        text_tokens = [token for text in arcs for node in text for token, _ in node]
        token_ids = self._select_tokens(window, predictions, text_tokens)
        column = {token: index for index, token in enumerate(token_ids.tolist())}
        next_word = [column[token] for token in window.next_word]
        duration_matrix = _build_duration_matrix(transducer.durations, frame_count)
        beam = [_Hypothesis(i, 0, 0, np.eye(1, frame_count + 1)[0]) for i in range(len(texts))]
        totals = [0.0] * len(texts)
        while True:
            token_probs, durations = transducer.run_joint_subset(token_ids, predictions, frames)
            transitions = np.einsum("stu,tuv->stv", durations, duration_matrix)
            closure = _compute_closure(token_probs[:, :, column[transducer.blank_id]], transitions)
            candidates: list[list[_Candidate]] = [[] for _ in texts]
            for index, offset, row, probs, is_punctuation in beam:
                text, next_arcs = texts[index], arcs[index][offset]
                probs = probs @ closure[row]
                emissions = probs[:-1, None] * token_probs[row]
                if offset == len(text):
                    next_word_prob = emissions[window.next_frame :, next_word].sum()
                    totals[index] += next_word_prob if next_word else probs[-1]
                if not is_punctuation and text[offset:][:1] in ("", " "):
                    next_arcs = next_arcs + [(token, offset) for token in self._punctuation_ids]
                arc_probs = emissions[:, [column[t] for t, _ in next_arcs]].T @ transitions[row]
                candidates[index] += [
                    (token, _Hypothesis(index, stop, row, next_probs, stop == offset))
                    for (token, stop), next_probs in zip(next_arcs, arc_probs, strict=True)
                ]
            survivors = list(chain.from_iterable(map(_prune_beam, candidates, totals)))
            if not survivors:
                return totals
            steps = list(dict.fromkeys((token, hypothesis.row) for token, hypothesis in survivors))
            step_tokens, rows = [token for token, _ in steps], [row for _, row in steps]
            predictions, state = transducer.run_predictor(step_tokens, state[rows])
            beam = [h._replace(row=steps.index((token, h.row))) for token, h in survivors]

    def _select_tokens(
        self, window: _Window, prediction: Floats, required_ids: list[int]
    ) -> NDArray[np.int64]:
        """Returns the top `TOP_K_PER_FRAME` token ids per frame, `required_ids` and special ids."""
        logits = self._transducer.run_joint(prediction, window.frames)[0][0]
        top_tokens = logits.argpartition(-TOP_K_PER_FRAME)[:, -TOP_K_PER_FRAME:]
        special_ids = [self._transducer.blank_id, *self._punctuation_ids, *window.next_word]
        return np.union1d(top_tokens, special_ids + required_ids).astype(np.int64)


def _prune_beam(candidates: list[_Candidate], total_prob: float) -> list[_Candidate]:
    """Returns the most likely of `candidates` and the top `BEAM_SIZE` by length-adjusted score,
    excluding any that is more than `BEAM_THRESHOLD` nats below `total_prob`."""
    masses = np.array([hypothesis.probs.sum() for _, hypothesis in candidates])
    active = np.flatnonzero(masses > total_prob * math.exp(-BEAM_THRESHOLD))
    if not len(active):
        return []
    scores = np.log(masses[active]) + [LENGTH_BONUS * candidates[i][1].offset for i in active]
    min_score = scores.max() - BEAM_THRESHOLD
    top_indexes = [active[i] for i in np.argsort(-scores)[:BEAM_SIZE] if scores[i] > min_score]
    # The most likely candidate survives at any offset: it may be punctuation or a capital letter.
    return [candidates[i] for i in dict.fromkeys([*top_indexes, masses.argmax()])]


def _build_duration_matrix(durations: Sequence[int], frame_count: int) -> Probabilities:
    """Returns the one-hot target frame of each of `durations`, as [frame, duration, target]."""
    targets = np.minimum(np.arange(frame_count)[:, None] + durations, frame_count)
    return np.asarray(np.eye(frame_count + 1)[targets])


def _compute_closure(blank_probs: Floats, transitions: Probabilities) -> Probabilities:
    """Returns the probability of moving between frames by blanks only, as [state, from, to]."""
    state_count, frame_count, _ = transitions.shape
    steps = np.zeros((state_count, frame_count + 1, frame_count + 1))
    steps[:, :frame_count] = np.triu(blank_probs[:, :, None] * transitions, 1)  # a blank advances
    return np.asarray(np.linalg.inv(np.eye(frame_count + 1) - steps))
