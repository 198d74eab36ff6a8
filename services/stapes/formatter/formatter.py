"""The per-stream formatter: detects punctuation, tags entities and renders tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stapes.core.formatting_options import Disfluencies, FormattingOptions, Numerals, Punctuation
from stapes.core.transcript import ReviewFlag, ReviewReason, Token, TokenType, Word
from stapes.formatter import lookahead
from stapes.formatter.preprocessing.disfluencies import remove_disfluencies
from stapes.formatter.preprocessing.letter_names import convert_letter_names
from stapes.formatter.preprocessing.stutters import remove_stutters
from stapes.formatter.preprocessing.token_sequence import (
    CONTEXT_TOKEN_COUNT,
    InputToken,
    TokenSequence,
)
from stapes.formatter.preprocessing.tokenizer import tokenize_words
from stapes.formatter.preprocessing.typed_words import TypedWord, split_typed_text
from stapes.formatter.preprocessing.verbatim import list_disfluencies
from stapes.formatter.punctuation import capitalization
from stapes.formatter.punctuation.detection import detect_punctuation, hide_written_punctuation
from stapes.formatter.rendering.layout import LayoutState
from stapes.formatter.rendering.passthrough import copy_words
from stapes.formatter.rendering.renderer import EntityRenderer
from stapes.formatter.rendering.replacements import Replacer
from stapes.formatter.taggers.dates import tag_date, tag_numeric_date
from stapes.formatter.taggers.digit_rules import spell_out_count
from stapes.formatter.taggers.entities import AmbiguousNumber, ListItem, Quantity, Span, Term
from stapes.formatter.taggers.lists import tag_list_item
from stapes.formatter.taggers.ordinals import tag_ordinal
from stapes.formatter.taggers.quantities import tag_acuity, tag_interval, tag_quantity
from stapes.formatter.taggers.split_numbers import is_split_number
from stapes.formatter.taggers.terms import tag_code, tag_letters, tag_suture, tag_term
from stapes.formatter.taggers.times import tag_time
from stapes.formatter.taggers.titles import tag_title
from stapes.language.schema import Language, PunctuationSymbol

# In priority order: the first match is used.
_TAGGERS = (
    tag_date,
    tag_numeric_date,
    tag_acuity,
    tag_suture,
    tag_time,
    tag_interval,
    tag_term,
    tag_code,
    tag_ordinal,
    tag_quantity,
    tag_letters,
    tag_title,
)
_CONTEXT_CHARACTERS = 200


class Formatter:
    def __init__(
        self, language: Language, options: FormattingOptions, text_before: str = ""
    ) -> None:
        self._language = language
        self._options = options
        self._renderer = EntityRenderer(language, options)
        self._replacer = Replacer(options.replacements)
        self._layout = LayoutState.from_text(text_before, language)
        self._context = _tokenize_context(text_before, language)

    def commit_words(self, words: Sequence[Word]) -> tuple[Token, ...]:
        """Returns the tokens for the final `words`, and updates the context and layout state."""
        if not self._language.is_formatted:
            return self._replacer.apply_rules(copy_words(words, self._layout))
        tokens = self._preprocess_words(words)
        output = self._format_tokens(words, tokens, self._layout)
        self._context = tokens[-CONTEXT_TOKEN_COUNT:]
        return output

    def preview_words(self, words: Sequence[Word]) -> tuple[Token, ...]:
        """Returns the tokens for `words` without updating the context or the layout state."""
        if not self._language.is_formatted:
            return self._replacer.apply_rules(copy_words(words, replace(self._layout)))
        return self._format_tokens(words, self._preprocess_words(words), replace(self._layout))

    def needs_lookahead(self, words: Sequence[Word]) -> bool:
        """Returns whether `words` end inside a number, a date, a dose or a punctuation phrase."""
        tokens = self._preprocess_words(words if self._language.is_formatted else ())
        return len(tokens) > len(self._context) and lookahead.needs_lookahead(tokens)

    def _preprocess_words(self, words: Sequence[Word]) -> TokenSequence:
        """Returns the context tokens from earlier finals, followed by the tokens of `words`."""
        language, context = self._language, self._context
        is_automatic = self._options.punctuation is Punctuation.AUTOMATIC
        tokens = convert_letter_names(tokenize_words(words, language), language)
        tokens = remove_disfluencies(TokenSequence(tokens, language, is_automatic))
        if language.grammar.drops_stutters:
            tokens = remove_stutters(TokenSequence(context + tokens, language), len(context))
        if self._options.punctuation is Punctuation.SPOKEN:
            in_quote = self._layout.in_quote
            tokens = detect_punctuation(context, TokenSequence(tokens, language), in_quote)
        else:
            tokens = context + tokens
        if not (is_automatic or _has_typed_word(words)):
            tokens = hide_written_punctuation(TokenSequence(tokens, language), len(context))
        is_uncased = not is_automatic and capitalization.has_no_capitals(words)
        if language.grammar.capitalizes_nouns and is_uncased:
            tokens = capitalization.capitalize_nouns(TokenSequence(tokens, language), len(context))
        return TokenSequence(tokens, language, is_automatic)

    def _format_tokens(
        self, words: Sequence[Word], tokens: TokenSequence, layout: LayoutState
    ) -> tuple[Token, ...]:
        start = index = len(self._context)
        output: list[Token] = []
        is_cased = tokens.grammar.has_dictionary and not capitalization.has_no_capitals(words)
        is_dictated = not (tokens.is_punctuated or _has_typed_word(words))
        spells_out_counts = is_dictated and self._options.numbers is not Numerals.DIGITS
        is_verbatim = self._options.disfluencies is Disfluencies.VERBATIM
        disfluencies = list_disfluencies(words, tokens[start:]) if is_verbatim else []
        while index < len(tokens):
            token = tokens[index]
            while disfluencies and disfluencies[-1][1].start <= token.word_range.start:
                output.append(layout.write_disfluency(*disfluencies.pop()))
            entity = self._tag_entity(tokens, index, layout)
            if entity is None:
                if not token.is_hidden:
                    output.append(_write_input_token(token, layout))
                    if is_cased and capitalization.is_before_lowercase(tokens, index):
                        layout.needs_capital = False
            elif spells_out_counts and (text := spell_out_count(tokens, entity)):
                output.append(layout.write_token(Token(text, token.word_range)))
            else:
                first, *remaining = self._write_entity(entity, tokens, layout)
                is_numeric = not isinstance(entity, Term | ListItem)
                if is_numeric and not first.review_flag and is_split_number(tokens, entity, start):
                    first = replace(first, review_flag=ReviewFlag(ReviewReason.AMBIGUOUS_NUMBER))
                output += first, *remaining
            index = entity.end if entity else index + 1
        output += (layout.write_disfluency(*entry) for entry in reversed(disfluencies))
        return self._replacer.apply_rules(tuple(output))

    def _tag_entity(self, tokens: TokenSequence, index: int, layout: LayoutState) -> Span | None:
        key = tokens.get_key(index)
        is_plain = len(key) > 1 and key.isalpha() and key not in self._language.entity_start_words
        if is_plain or not key or tokens[index].punctuation or not tokens[index].separator:
            return None
        has_lists = self._options.punctuation is Punctuation.SPOKEN
        if has_lists and (item := tag_list_item(tokens, index, layout.list_number)):
            return item
        for tagger in _TAGGERS:
            if (entity := tagger(tokens, index)) and not _ends_within_word(tokens, entity):
                return entity
        return None

    def _write_entity(
        self, entity: Span, tokens: TokenSequence, layout: LayoutState
    ) -> Iterator[Token]:
        start, last = entity.start, entity.end - 1
        words = range(tokens[start].word_range.start, tokens[last].word_range.stop)
        rendering = self._renderer.render_entity(entity)
        if isinstance(entity, ListItem):
            yield layout.write_list_item(entity.number, words)
        elif isinstance(entity, AmbiguousNumber):
            flag = ReviewFlag(ReviewReason.AMBIGUOUS_NUMBER, entity.alternatives)
            text = tokens.get_text(start, entity.end)
            yield layout.write_token(Token(text, words, review_flag=flag))
        elif isinstance(entity, Term):
            token_type = TokenType.WORD if entity.text.islower() else entity.token_type
            yield layout.write_token(Token(entity.text, words, token_type))
            layout.needs_capital = entity.is_title
            # The spelled "i n r" is then the same cue as "inr".
            tokens[last] = replace(tokens[last], key=entity.text.lower())
            is_prefix = token_type is TokenType.ACRONYM and not tokens.is_punctuated
            if is_prefix and tokens.can_consume(entity.end, "compound_heads"):  # CT-Untersuchung
                tokens[entity.end] = replace(tokens[entity.end], separator="-")
        elif rendering and not self._is_adjacent_to_digits(entity, tokens, layout):
            yield layout.write_token(Token(rendering[0], words, rendering[1]))
        else:
            for token in tokens[start : entity.end]:
                text = self._language.month_names.get(token.key, token.text)
                yield _write_input_token(replace(token, text=text), layout)

    def _is_adjacent_to_digits(
        self, entity: Span, tokens: TokenSequence, layout: LayoutState
    ) -> bool:
        if not isinstance(entity, Quantity) or entity.amounts[0].number.source_text:
            return False
        if layout.ends_with_digit and entity.template.startswith("{}"):
            return True
        if entity.amounts[-1].measure or not entity.template.endswith("{}"):
            return False
        next_entity = self._tag_entity(tokens, tokens.skip_hidden_token(entity.end), layout)
        if not isinstance(next_entity, Quantity) or not next_entity.template.startswith("{}"):
            return False
        next_has_priority = next_entity.amounts[0].number.source_text or not entity.needs_digits
        return bool(next_has_priority and self._renderer.render_entity(next_entity))


def _has_typed_word(words: Sequence[Word]) -> bool:
    return any(isinstance(word, TypedWord) for word in words)


def _write_input_token(token: InputToken, layout: LayoutState) -> Token:
    if token.punctuation:
        return layout.write_punctuation(token.punctuation, token.word_range)
    layout.needs_space &= token.separator == " "
    text = token.separator.strip() + token.text
    output = layout.write_token(Token(text, token.word_range), keep_case=token.is_protected)
    layout.needs_space = token.key not in layout.language.cues["elisions"]
    return output


def _ends_within_word(tokens: TokenSequence, entity: Span) -> bool:
    """Returns whether `entity` ends mid-word. A hyphen before a non-number is a word boundary."""
    if tokens.is_word_start(entity.end):
        return False
    return not tokens[entity.end].separator or tokens.is_number(entity.end)


def _tokenize_context(text: str, language: Language) -> list[InputToken]:
    _, newline, line = text[-_CONTEXT_CHARACTERS:].rpartition("\n")
    symbol = PunctuationSymbol("line", "\n", ends_sentence=True)
    tokens = [InputToken("\n", "\n", range(0), punctuation=symbol)] if newline else []
    return (tokens + tokenize_words(split_typed_text(line), language))[-CONTEXT_TOKEN_COUNT:]
