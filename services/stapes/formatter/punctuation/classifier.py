"""Logistic regression that classifies "colon", "period" and similar as punctuation or a word.

scripts/punctuation_model/train.py fits the weights on the same features. Feature names, and the
word classes within them, are the keys of punctuation_weights.json: renaming one needs retraining.
"""

from collections.abc import Sequence

from stapes.language import Language

BOUNDARY_TOKEN = "|"  # pads the start and the end of the input


def extract_features(
    phrase: str, left_context: Sequence[str], right_context: Sequence[str], language: Language
) -> list[str]:
    left_context = [
        part for word in left_context for part in (word.split("-") if word != "-" else [word])
    ]
    left3, left2, left = [*[BOUNDARY_TOKEN] * 3, *left_context][-3:]
    if left2 in language.cues["lettered"] and len(left) == 1 and left.isalpha():
        left = left.upper()  # the letter of "vitamin a", not the article
    right, right2 = [*right_context, BOUNDARY_TOKEN, BOUNDARY_TOKEN][:2]
    l2, l1, r1, r2 = (_classify_word(word, language) for word in (left2, left, right, right2))
    shared = [f"L={l1}", f"R={r1}", f"LL={l2} {l1}", f"LR={l1} {r1}", f"RR={r1} {r2}"]
    lexical = [f"l={left}", f"r={right}", f"ll={left2} {left}", f"rr={right} {right2}"]
    mixed = [f"Ll={l2} {left}", f"lR={left} {r1}", f"LLR={l2} {l1} {r1}", f"LRR={l1} {r1} {r2}"]
    # "A six month period" is a noun phrase, and "for six months period" is not.
    prior_classes = (_classify_word(word, language) for word in reversed(left_context[:-1]))
    head = next((name for name in prior_classes if name != "number"), BOUNDARY_TOKEN)
    mixed.append(f"HL={head} {l1}")
    if l2 == "article":  # "during the study period", but "divided with a stapler period"
        is_temporal = left3 in language.cues["temporal"] or not left3.isalpha()
        mixed.append(f"T={is_temporal} {l1}")
    return [phrase, *shared, *(f"{phrase}:{name}" for name in shared + lexical + mixed)]


def predict_log_odds(
    phrase: str, left_context: Sequence[str], right_context: Sequence[str], language: Language
) -> float:
    weights = language.punctuation_weights
    if phrase not in weights:  # unambiguous, such as "open parenthesis"
        return float("inf")
    return sum(
        weights.get(name, 0.0)
        for name in extract_features(phrase, left_context, right_context, language)
    )


def _classify_word(word: str, language: Language) -> str:
    if word in language.word_classes:
        return language.word_classes[word]
    if word in language.punctuation:
        return "say" + language.punctuation[word]
    if word in language.cardinals or word[:1].isdigit():
        return "number"
    if word in language.unit_words:
        return "unit"
    if word.endswith(tuple(language.cues["modifier_endings"])):
        return "modifier"
    return "word" if word[:1].isalpha() else word
