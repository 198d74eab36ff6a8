"""Assigns speaker labels during a conversation, and refines them when it ends."""

import numpy as np
from numpy.typing import NDArray

from stapes.core.stream_items import FinalDiarization
from stapes.core.transcript import MAX_SPEAKERS
from stapes.diarizer import viterbi
from stapes.diarizer.clustering import Clusters, Floats, Indexes
from stapes.diarizer.embeddings import PHRASE_DTYPE, SpeakerEmbeddings
from stapes.diarizer.phrases import BoundaryType
from stapes.errors import InvalidInputError

HISTORY_CLUSTER_COUNT = 24  # clusters that summarize past speech; merged again at twice this count
MAX_WORDS_PER_QUESTION = 80  # questions at least this frequent imply a second speaker
MAX_CLUSTER_WEIGHT = 80  # without a cap, a speaker's rare tones accumulate into a new speaker
BLOCK_SIZE = 1024  # phrases converted to floats at a time
REFINEMENT_ITERATIONS = 3


class SpeakerTracker:
    """Assigns speakers to words. Replaying the same embeddings rebuilds the same state.

    `speaker_count` is both the expected and the maximum number of speakers. No minimum is enforced,
    since a minimum would split the main speaker in two when another participant says few words.
    """

    def __init__(self, speaker_count: int | None = None) -> None:
        if speaker_count is not None and not 1 <= speaker_count <= MAX_SPEAKERS:
            raise InvalidInputError(f"speaker_count must be from 1 to {MAX_SPEAKERS}")
        self._speaker_count = speaker_count
        self._phrases = [np.zeros(0, PHRASE_DTYPE)]
        self._live_labels = [np.zeros(0, np.intp)]
        self._history = Clusters.from_phrases(self._phrases[0])
        self._word_count = self._question_count = 0

    def assign_speakers(self, embeddings: SpeakerEmbeddings) -> list[int]:
        """Returns each word's speaker, numbered from 1 in order of first appearance."""
        phrases = embeddings.phrases
        if not len(phrases):
            return []
        self._word_count += int(phrases["words"].sum())
        self._question_count += int((phrases["ending"] == BoundaryType.QUESTION).sum())
        run_labels = _label_runs(phrases)
        new_clusters = Clusters.from_phrases(phrases).sum_by_label(run_labels)
        clusters = self._cluster_speakers(self._history + new_clusters)
        context = np.concatenate([self._phrases[-1][-1:], phrases])  # the previous phrase first
        costs = viterbi.compute_emission_costs(context, clusters)
        path = viterbi.decode_speaker_path(context, costs)[-len(phrases) :]
        labels = _assign_labels(path, clusters.votes)

        self._phrases.append(phrases)
        self._live_labels.append(labels)
        self._history += Clusters.from_phrases(phrases, labels).sum_by_label(run_labels)
        if len(self._history) >= 2 * HISTORY_CLUSTER_COUNT:
            max_count = HISTORY_CLUSTER_COUNT + MAX_SPEAKERS
            self._history = self._history.merge_clusters(HISTORY_CLUSTER_COUNT, max_count)
        return [int(speaker) + 1 for speaker in np.repeat(labels, phrases["words"])]

    def finalize_speakers(self) -> FinalDiarization:
        """Returns each phrase's speaker after reclustering, reusing live labels by word count."""
        phrases, labels = np.concatenate(self._phrases), np.concatenate(self._live_labels)
        if len(phrases):
            clusters = self._history
            for _ in range(REFINEMENT_ITERATIONS):
                clusters = self._cluster_speakers(clusters)
                path, clusters = _reassign_phrases(phrases, labels, clusters)
            labels = _assign_labels(path, clusters.votes[:, : len(clusters)])
        return FinalDiarization(phrases["start"].copy(), phrases["end"].copy(), labels + 1)

    def _cluster_speakers(self, clusters: Clusters) -> Clusters:
        if count := self._speaker_count:
            return clusters.merge_clusters(1, count, expected_count=count)
        is_dialogue = self._word_count <= MAX_WORDS_PER_QUESTION * self._question_count
        clusters = clusters.cap_weight(MAX_CLUSTER_WEIGHT)
        return clusters.merge_clusters(1, MAX_SPEAKERS, expected_count=2 if is_dialogue else 1)


def _label_runs(phrases: NDArray[np.void]) -> Indexes:
    """Returns each phrase's run index. A run is consecutive phrases of a single speaker."""
    clusters = Clusters.from_phrases(phrases)
    run_labels = np.zeros(len(phrases), np.intp)
    for index in range(1, len(phrases)):
        pair = Clusters(clusters.rows[index - 1 : index + 1])
        is_sentence_end = phrases["ending"][index - 1] >= BoundaryType.SENTENCE
        is_boundary = is_sentence_end or len(pair.merge_clusters(1, 2)) == 2
        run_labels[index] = run_labels[index - 1] + is_boundary
    return run_labels


def _reassign_phrases(
    phrases: NDArray[np.void], live_labels: Indexes, clusters: Clusters
) -> tuple[Indexes, Clusters]:
    """Returns each phrase's most likely cluster index, and the recomputed `clusters`."""
    blocks = [slice(start, start + BLOCK_SIZE) for start in range(0, len(phrases), BLOCK_SIZE)]
    costs = np.vstack([viterbi.compute_emission_costs(phrases[b], clusters) for b in blocks])
    path = viterbi.decode_speaker_path(phrases, costs)
    used_clusters, path = np.unique(path, return_inverse=True)
    rows = np.zeros_like(clusters.rows[used_clusters])
    for block in blocks:
        np.add.at(rows, path[block], Clusters.from_phrases(phrases[block], live_labels[block]).rows)
    return path, Clusters(rows)


def _assign_labels(path: Indexes, votes: Floats) -> Indexes:
    """Maps each cluster in `path` to its most-voted unused label, or to the lowest unused label."""
    labels: dict[int, int] = {}
    for index in np.argsort(-votes, axis=None, kind="stable")[: np.count_nonzero(votes)]:
        cluster, label = divmod(int(index), votes.shape[1])
        if cluster not in labels and label not in labels.values():
            labels[cluster] = label
    for cluster in dict.fromkeys(path.tolist()):
        if cluster not in labels:
            labels[cluster] = min(set(range(MAX_SPEAKERS)) - set(labels.values()))
    return np.array([labels[cluster] for cluster in path.tolist()], np.intp)
