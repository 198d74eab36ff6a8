"""Converts spoken punctuation phrases to punctuation tokens."""

from collections.abc import Sequence
from dataclasses import replace

from stapes.formatter.preprocessing.token_sequence import QUOTE_NAMES, InputToken, TokenSequence
from stapes.formatter.punctuation.capitalization import remove_capital
from stapes.formatter.punctuation.rules import is_punctuation_by_rule
from stapes.formatter.punctuation.scoring import is_punctuation_by_model
from stapes.formatter.taggers.decimal_separator import is_decimal_point
from stapes.language.schema import PunctuationSymbol

_MAX_PHRASE_TOKENS = 6  # including commas that the model inserted
_MAX_QUOTED_WORDS = 12


def detect_punctuation(
    context: Sequence[InputToken], tokens: TokenSequence, in_quote: bool
) -> list[InputToken]:
    """Returns `context` followed by `tokens`, with one token for each spoken punctuation phrase."""
    language = tokens.language
    classify = is_punctuation_by_model if language.punctuation_weights else is_punctuation_by_rule
    output = list(context)
    index = 0
    while index < len(tokens):
        is_literal = tokens.can_consume(index, "literal")
        match = _match_phrase(tokens, index + is_literal)
        if match is None:
            output.append(tokens[index])
            index += 1
            continue
        symbol, end = match
        last = tokens[end - 1]
        source = range(tokens[index].word_range.start, last.word_range.stop)
        if is_literal:
            text = tokens.get_text(index + 1, end)
            output.append(replace(last, text=text, key=text.lower(), word_range=source))
        elif end == index + 1 and is_decimal_point(output, tokens, index):
            output.append(replace(last, key=min(language.cues["point"])))
        elif _has_quote_pair(tokens, symbol, end, in_quote) or classify(output, tokens, index, end):
            in_quote ^= symbol.name in QUOTE_NAMES
            _drop_delimiters(output, len(context), symbol)
            output.append(InputToken(symbol.written, symbol.written, source, 0, last.end, symbol))
            while end < len(tokens) and tokens[end].is_delimiter:
                end += 1
                if not symbol.ends_sentence and end < len(tokens):
                    tokens[end] = remove_capital(tokens, end)
        else:
            output += tokens[index:end]
        index = end
    return output


def _match_phrase(tokens: TokenSequence, start: int) -> tuple[PunctuationSymbol, int] | None:
    phrases, keys = tokens.language.punctuation_phrases, tokens.keys
    if tokens.language.punctuation_weights or not phrases.has_prefix(keys[start : start + 1]):
        return phrases.match_phrase(keys, start)
    window = range(start, min(start + _MAX_PHRASE_TOKENS, len(keys)))
    indexes = [index for index in window if keys[index] != ","]
    match = phrases.match_phrase([keys[index] for index in indexes], 0)
    return match and (match[0], indexes[match[1] - 1] + 1)


def hide_written_punctuation(tokens: TokenSequence, start: int) -> list[InputToken]:
    """Returns `tokens` with written punctuation hidden and next words lowercased, from `start`."""
    output = tokens[:start]
    for index, token in enumerate(tokens[start:], start):
        follows_colon = output and tokens.grammar.has_dictionary and output[-1].key == ":"
        if token.is_written_punctuation:
            # Without its comma, "2, 5 mg" would read as one number.
            before = tokens[index - 1].key if index > start else ""
            separates_digits = before[-1:].isdigit() and tokens.get_raw_key(index + 1)[:1].isdigit()
            output.append(replace(token, is_hidden=not separates_digits))
        elif output and (output[-1].is_hidden or index == start or follows_colon):
            output.append(remove_capital(tokens, index))
        else:
            output.append(token)
    return output


def _has_quote_pair(
    tokens: TokenSequence, symbol: PunctuationSymbol, end: int, in_quote: bool
) -> bool:
    if symbol.name != "quote":
        return False
    phrases = tokens.language.punctuation_phrases
    matches = (
        phrases.match_phrase(tokens.keys, end + offset) for offset in range(1, _MAX_QUOTED_WORDS)
    )
    return in_quote or any(match and match[0].name in QUOTE_NAMES for match in matches)


def _drop_delimiters(output: list[InputToken], start: int, symbol: PunctuationSymbol) -> None:
    """Removes trailing delimiters from `output[start:]`; only commas if `symbol` is a newline."""
    while len(output) > start and output[-1].is_delimiter:
        if symbol.written.isspace() and output[-1].key != ",":
            return
        output.pop()
