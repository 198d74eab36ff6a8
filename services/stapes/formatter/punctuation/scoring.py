"""Punctuation classification from the trained model's log-odds plus hand-set adjustments."""

from collections.abc import Sequence

from stapes.formatter.preprocessing.token_sequence import (
    CONTEXT_TOKEN_COUNT,
    DELIMITERS,
    MIN_PAUSE_SAMPLES,
    SENTENCE_TERMINATORS,
    InputToken,
    TokenSequence,
)
from stapes.formatter.punctuation.classifier import predict_log_odds
from stapes.language import Language

# Added to the log-odds of punctuation. Set by hand, since training text contains no pauses.
PAUSE_BEFORE_LOGIT = 2.0
PAUSE_AFTER_LOGIT = 1.0
DELIMITER_BEFORE_LOGIT = 4.0  # "rest, period."
DELIMITER_AFTER_LOGIT = -2.5  # "during this period."
SYMPTOM_BEFORE_LOGIT = -6.0  # "pain with her period"
IMPERATIVE_AFTER_LOGIT = 2.5  # "in the sacrum period start leuprolide": rare in the corpora
NOUN_BEFORE_LOGIT = 2.0  # "in the liver period": training oversamples the noun sense


def is_punctuation_by_model(
    left_context: Sequence[InputToken], tokens: TokenSequence, start: int, end: int
) -> bool:
    after = [token.key for token in tokens[end : end + 4] if not token.is_written_punctuation]
    if start == 0 and not after:
        return True
    before = [token.key for token in left_context[-5:] if not token.is_written_punctuation][-4:]
    if left_context and left_context[-1].is_written_punctuation and not tokens.is_boundary(end):
        before.append(left_context[-1].key)  # "No masses. Colon is normal."
    log_odds = predict_log_odds(" ".join(tokens.keys[start:end]), before, after, tokens.language)
    return log_odds + _score_context(left_context, tokens, start, end) > 0


def _score_context(
    left_context: Sequence[InputToken], tokens: TokenSequence, start: int, end: int
) -> float:
    """Returns the adjustment to the log-odds for the pauses and cues around `tokens[start:end]`."""
    previous, log_odds = left_context[-1] if left_context else None, 0.0
    is_delimited = previous and previous.is_delimiter and tokens.is_boundary(end)
    if is_delimited and not _is_enumerated(left_context[-1], tokens, end):
        log_odds += DELIMITER_BEFORE_LOGIT
    elif end < len(tokens) and tokens[end].is_delimiter:
        log_odds += DELIMITER_AFTER_LOGIT
    gap_samples = tokens[start].start - previous.end if previous and not previous.punctuation else 0
    if gap_samples >= MIN_PAUSE_SAMPLES:
        log_odds += PAUSE_BEFORE_LOGIT
    if tokens.has_cue(start, "clinical_homonyms") and _follows_symptom(
        left_context, tokens.language
    ):
        log_odds += SYMPTOM_BEFORE_LOGIT
    if tokens.language.punctuation[" ".join(tokens.keys[start:end])] in SENTENCE_TERMINATORS:
        log_odds += _score_sentence_end(tokens, start, end)
    if tokens.has_pause_before(end):
        log_odds += PAUSE_AFTER_LOGIT
    return log_odds


def _score_sentence_end(tokens: TokenSequence, start: int, end: int) -> float:
    left_class = tokens.get_word_class(start - 1)
    if start == 0 or tokens.is_determiner(start - 1) or left_class in ("span", "quality"):
        return 0.0
    if tokens.has_cue(end, "imperatives"):
        return IMPERATIVE_AFTER_LOGIT
    is_noun = not (left_class or tokens.has_suffix(start - 1, "modifier_endings"))
    is_noun &= not tokens.find_prior_cue(start, "temporal", window=4)
    is_continued = tokens.get_word_class(end) in ("verb", "predicate", "of")
    next_match = tokens.language.punctuation_phrases.match_phrase(tokens.keys, end)
    is_continued |= next_match is not None and next_match[0].written in DELIMITERS  # "period comma"
    return NOUN_BEFORE_LOGIT if is_noun and not (is_continued or tokens.is_boundary(end)) else 0.0


def _is_enumerated(prior_token: InputToken, tokens: TokenSequence, end: int) -> bool:
    """Returns whether the phrase after `prior_token` is a list element: "breast, colon, and"."""
    is_between_commas = prior_token.key == tokens.get_key(end) == ","
    return is_between_commas and tokens.get_word_class(end + 1) == "conjunction"


def _follows_symptom(left_context: Sequence[InputToken], language: Language) -> bool:
    context = TokenSequence(left_context[-CONTEXT_TOKEN_COUNT:], language)
    end = len(context)
    if context.get_word_class(end - 1) != "her" or not context.has_cue(end - 2, "coinciding"):
        return False
    has_symptom = bool(context.find_prior_cue(end - 2, "symptoms", window=3))
    return has_symptom and not context.find_prior_cue(end, "discussion_verbs")
