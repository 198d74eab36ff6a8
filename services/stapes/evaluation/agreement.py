"""Computes inter-rater agreement, and the correlation of ratings with automatic metrics."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from scipy.stats import kendalltau  # type: ignore[import-untyped]
from statsmodels.stats import inter_rater  # type: ignore[import-untyped]

from stapes.evaluation.ratings import Rating, Ratings

MEAN_RATING_LABEL = "mean rating"


@dataclass(frozen=True, slots=True)
class KendallTau:
    """Kendall's tau-b of the columns `one` and `other`; `tau` is None if either is constant."""

    one: str
    other: str
    notes: int
    tau: float | None
    p_value: float | None


@dataclass(frozen=True, slots=True)
class RaterAgreement:
    criterion: str
    notes: int
    raters: list[str]
    kappa: float | None  # Fleiss'; None if no note has two ratings, or all ratings are the same
    kappa_notes: int  # notes with the modal rating count, since kappa requires equal counts
    taus: list[KendallTau]  # empty for categorical ratings, which are unordered


def compute_agreement(ratings: Ratings) -> RaterAgreement:
    by_rater = {rater: column for rater, column in ratings.by_rater.items() if column}
    by_note: dict[str, list[Rating]] = defaultdict(list)
    for column in by_rater.values():
        for note, rating in column.items():
            by_note[note].append(rating)
    sizes = Counter(len(values) for values in by_note.values() if len(values) > 1)
    modal_size = max(sizes, key=lambda size: (sizes[size], size), default=0)
    complete = [values for values in by_note.values() if len(values) == modal_size]

    taus = []
    if not any(isinstance(values[0], str) for values in by_note.values()):
        means = {note: round(fmean(map(float, values)), 9) for note, values in by_note.items()}
        taus += [_compute_tau(a, by_rater[a], b, by_rater[b]) for a, b in combinations(by_rater, 2)]
        for name, scores in ratings.metrics.items():
            taus.append(_compute_tau(name, scores, MEAN_RATING_LABEL, means))
    kappa, raters = _compute_kappa(complete), list(by_rater)
    return RaterAgreement(ratings.criterion, len(by_note), raters, kappa, len(complete), taus)


def _compute_kappa(ratings_by_note: Sequence[list[Rating]]) -> float | None:
    if len({rating for values in ratings_by_note for rating in values}) < 2:
        return None
    return float(inter_rater.fleiss_kappa(inter_rater.aggregate_raters(ratings_by_note)[0]))


def _compute_tau(
    x_name: str, x_ratings: Mapping[str, Rating], y_name: str, y_ratings: Mapping[str, Rating]
) -> KendallTau:
    notes = [note for note in x_ratings if note in y_ratings]
    xs, ys = [x_ratings[note] for note in notes], [y_ratings[note] for note in notes]
    if min(len(set(xs)), len(set(ys))) < 2:
        return KendallTau(x_name, y_name, len(notes), None, None)
    result = kendalltau(xs, ys)
    return KendallTau(x_name, y_name, len(notes), float(result.statistic), float(result.pvalue))
