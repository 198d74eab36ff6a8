"""Updates a profile's list of learned terms, which is ordered newest first."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass

from stapes.errors import NotFoundError
from stapes.v1 import profile_pb2 as pb

MAX_TERMS = 200  # each additional keyterm lowers the prior of the others
MAX_SPOKEN_FORMS = 5


@dataclass(frozen=True, slots=True)
class TermUpdate:
    written: str
    corrected: str
    outcome: pb.Lesson.Outcome.ValueType
    term: str = ""  # the term to add or remove
    spoken_form: str = ""

    def build_lesson_message(self) -> pb.Lesson:
        return pb.Lesson(written=self.written, corrected=self.corrected, outcome=self.outcome)


def apply_updates(updates: Iterable[TermUpdate], timestamp_ns: int, profile: pb.Profile) -> None:
    terms = {term.text.casefold(): deepcopy(term) for term in reversed(profile.learned)}
    for update in filter(lambda update: update.term, updates):
        previous_term = terms.pop(update.term.casefold(), pb.LearnedTerm())
        if update.outcome == pb.Lesson.OUTCOME_LEARNED:
            for other in terms.values():  # a spoken form must map to only one term
                other.spoken_forms[:] = [f for f in other.spoken_forms if f != update.spoken_form]
            forms = dict.fromkeys(filter(None, [update.spoken_form, *previous_term.spoken_forms]))
            term = pb.LearnedTerm(text=update.term, spoken_forms=list(forms)[:MAX_SPOKEN_FORMS])
            term.teach_time.FromNanoseconds(timestamp_ns)
            terms[update.term.casefold()] = term
    profile.ClearField("learned")
    profile.learned.extend(list(reversed(terms.values()))[:MAX_TERMS])


def remove_terms(profile: pb.Profile, texts: Iterable[str]) -> None:
    keys = [text.strip().casefold() for text in texts]
    learned_keys = [term.text.casefold() for term in profile.learned]
    for index, key in enumerate(keys):
        if key not in learned_keys:
            raise NotFoundError(f"terms[{index}] is not a learned term of the profile")
    for index in reversed(range(len(learned_keys))):
        if learned_keys[index] in keys:
            del profile.learned[index]
