"""Splits a speaker turn into sentences."""

import re
from collections.abc import Iterator

from stapes.notes.parsing.rule_table import RuleTable
from stapes.notes.parsing.tokens import Token
from stapes.notes.parsing.turns import Turn

MAX_SENTENCE_TOKENS = 200  # a longer sentence is split, which keeps matching time linear
WORDS_PER_PUNCTUATION = 40  # a turn with sparser punctuation is split at sentence-initial words
MIN_WRAPPED_LINE_LENGTH = 50  # in characters; a shorter line was not wrapped by an editor

_NUMBERED = re.compile(r"(?<![^\r\n])[ \t]{0,8}\d\d?[.)](?= +[^\W\d])")
_BULLET = re.compile(r"\n[ \t]{0,8}([-*•–]|\d)")


def split_sentences(text: str, turn: Turn, table: RuleTable) -> Iterator[list[Token]]:
    sentence: list[Token] = []
    is_list = False
    list_markers = _NUMBERED.finditer(text, turn.start, turn.end)
    numbering = {offset for marker in list_markers for offset in range(*marker.span())}
    tokens = [t for t in table.tokenizer(text, turn.start, turn.end) if t.start not in numbering]
    is_unpunctuated = sum(not t.is_word for t in tokens) * WORDS_PER_PUNCTUATION < len(tokens)
    for i, token in enumerate(tokens):
        if is_unpunctuated and sentence and _starts_sentence(sentence, tokens[i : i + 2], table):
            yield sentence
            sentence = []
        if sentence:
            gap = text[sentence[-1].end : token.start].replace("\r\n", "\n").replace("\r", "\n")
            is_item = sentence[-1].key == ":" or (is_list and _BULLET.search(gap))
            is_full = len(sentence) >= MAX_SENTENCE_TOKENS
            if "\n" in gap and is_item and not is_full:
                # List items stay in the sentence, so that they are in the scope of "Denies:".
                if is_list and sentence[-1].is_word:
                    sentence.append(Token(",", sentence[-1].end, sentence[-1].end))
                is_list = True
            elif is_full or _is_sentence_boundary(text, sentence, gap, token, table):
                yield sentence
                sentence, is_list = [], False
        sentence.append(token)
    if sentence:
        yield sentence


def _starts_sentence(left_context: list[Token], bigram: list[Token], table: RuleTable) -> bool:
    """Returns whether `bigram` starts a sentence after the unpunctuated `left_context`."""
    has_class, first, second = table.has_class, bigram[0].key, bigram[-1].key
    if has_class(left_context[-1].key, "FUNCTION", "SIDE"):
        return False  # "and so", "right now"
    if len(left_context) >= 5 and has_class(first, "OPENER"):
        return not has_class(second, "AFTER_ADVERB")  # "so much"
    if len(left_context) >= 12 and has_class(first, "CONJUNCTION") and has_class(second, "SUBJECT"):
        return True
    return len(left_context) >= 24 and has_class(first, "SUBJECT")


def _is_sentence_boundary(
    text: str, sentence: list[Token], gap: str, token: Token, table: RuleTable
) -> bool:
    last, is_upper = sentence[-1], text[token.start].isupper()
    if "\n" in gap and last.key not in ".?!":
        line = text[max(0, last.end - MIN_WRAPPED_LINE_LENGTH) : last.end]
        is_long = len(line) == MIN_WRAPPED_LINE_LENGTH and "\n" not in line and "\r" not in line
        is_incomplete = last.key == "," or table.has_class(last.key, "FUNCTION")
        is_paragraph = bool(_BULLET.search(gap)) or gap.count("\n") > 1
        return is_paragraph or not (is_incomplete or (is_long and not is_upper))
    if last.key not in ".?!" or (token.key in ".?!)," and "\n" not in gap):
        return False
    if last.key != "." or len(sentence) < 2 or "\n" in gap:
        return bool(gap) or is_upper
    word = sentence[-2]
    if word.key.isdigit() and token.key.isdigit() and word.end < last.start:
        return False  # "0 . 5" in pre-tokenized text
    if table.has_class(word.key, "TITLE"):
        return False
    if (len(word.key) == 1 and word.key.isalpha()) or table.has_class(word.key, "SHORTENED"):
        return bool(gap) and is_upper
    return bool(gap) or is_upper
