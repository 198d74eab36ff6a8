"""The taggers' input: word and punctuation tokens, with context queries."""

from collections.abc import Iterable
from dataclasses import dataclass

from stapes.core.transcript import to_samples
from stapes.language.schema import Language, PunctuationSymbol

SENTENCE_TERMINATORS = ".?!"
DELIMITERS = frozenset(".,;:?!")
QUOTE_NAMES = ("quote", "open_quote", "close_quote")  # values of `PunctuationSymbol.name`
MIN_PAUSE_SAMPLES = to_samples(0.35)  # word timestamps cannot resolve a shorter pause
CONTEXT_TOKEN_COUNT = 8  # maximum distance to a preceding cue
NOISE_KEY = "[noise]"  # key of a non-speech annotation, such as "[cough]"
WRITTEN_SYMBOL_NAME = "written"  # name of punctuation that arrived as a symbol, not as words


@dataclass(frozen=True, slots=True)
class InputToken:
    """A word or symbol, with its lowercase lookup `key` and its source indexes in `word_range`."""

    text: str
    key: str
    word_range: range
    start: int = 0
    end: int = 0
    punctuation: PunctuationSymbol | None = None
    is_protected: bool = False  # copied verbatim, and never part of an entity
    follows_hesitation: bool = False
    separator: str = " "  # precedes the token: "-" in "twenty-five", "" in "hundertzwei"
    is_hidden: bool = False  # recognizer punctuation that separates tokens but is not rendered

    @property
    def is_written_punctuation(self) -> bool:
        return self.punctuation is not None and self.punctuation.name == WRITTEN_SYMBOL_NAME

    @property
    def is_delimiter(self) -> bool:
        return self.is_written_punctuation and self.key in DELIMITERS


class TokenSequence(list[InputToken]):
    """A token list whose query methods accept any index, including one that is out of range.

    `keys` is computed once, so assigning a token affects `get_raw_key` but not `get_key`.
    `is_punctuated` means that the model's punctuation and casing are kept, as in a conversation.
    """

    def __init__(
        self, tokens: Iterable[InputToken], language: Language, is_punctuated: bool = False
    ) -> None:
        super().__init__(tokens)
        self.language = language
        self.grammar = language.grammar
        self.is_punctuated = is_punctuated
        self.keys = ["" if token.is_protected else token.key for token in self]

    def get_key(self, index: int) -> str:
        """Returns the key of the token at `index`, or "" if it is protected or out of range."""
        return self.keys[index] if 0 <= index < len(self) else ""

    def get_raw_key(self, index: int) -> str:
        return self[index].key if 0 <= index < len(self) else ""

    def get_text(self, start: int, end: int) -> str:
        text = "".join(token.separator + token.text for token in self[start:end])
        return text.removeprefix(self[start].separator)

    def get_word_class(self, index: int) -> str:
        return self.language.word_classes.get(self.get_raw_key(index), "")

    def get_cardinal(self, index: int) -> int:
        """Returns the value of the cardinal number word at `index`, or 0 for any other token."""
        return self.language.cardinals.get(self.get_key(index), 0)

    def get_scale(self, index: int) -> int:
        """Returns the value of the scale word ("hundred") at `index`, or 0 for any other token."""
        return self.language.scales.get(self.get_key(index), 0)

    def has_cue(self, index: int, *cues: str) -> bool:
        is_match = self.get_raw_key(index) in self.language.cues[cues[0]]
        return is_match or (len(cues) > 1 and self.has_cue(index, *cues[1:]))

    def can_consume(self, index: int, cue: str) -> bool:
        """Returns whether the token at `index` is unprotected and in the word list named `cue`."""
        return self.get_key(index) in self.language.cues[cue]

    def has_suffix(self, index: int, cue: str) -> bool:
        return self.get_raw_key(index).endswith(tuple(self.language.cues[cue]))

    def match_idiom(self, index: int, idiom_name: str) -> tuple[str, int] | None:
        return self.language.idioms[idiom_name].match_phrase(self.keys, index)

    def match_term(self, index: int) -> tuple[str, int] | None:
        return self.language.terms.match_phrase(self.keys, index)

    def find_prior_cue(
        self, index: int, *cues: str, window: int = CONTEXT_TOKEN_COUNT
    ) -> str | None:
        """Returns the name in `cues` that matches the nearest token before `index`, or None.

        The search stops after `window` tokens or at a sentence end.
        """
        for position in range(index - 1, max(index - 1 - window, -1), -1):
            symbol = self[position].punctuation
            if symbol and symbol.ends_sentence:
                break
            for cue in cues:
                if self.has_cue(position, cue):
                    return cue
        return None

    def skip_hidden_token(self, index: int) -> int:
        return index + (index < len(self) and self[index].is_hidden)

    def has_pause_before(self, index: int) -> bool:
        is_in_range = 0 < index < len(self)
        return is_in_range and self[index].start - self[index - 1].end >= MIN_PAUSE_SAMPLES

    def is_boundary(self, index: int) -> bool:
        return not 0 <= index < len(self) or self[index].punctuation is not None

    def is_content_word(self, index: int) -> bool:
        return not (self.is_boundary(index) or self.is_function_word(index))

    def is_function_word(self, index: int) -> bool:
        classes = ("of", "preposition", "throughout", "conjunction", "linker", "subject", "verb")
        return self.is_determiner(index) or self.get_word_class(index) in classes

    def is_determiner(self, index: int) -> bool:
        classes = ("article", "possessive", "her", "demonstrative", "determiner")
        return self.get_word_class(index) in classes

    def is_word_start(self, index: int) -> bool:
        return not 0 <= index < len(self) or self[index].separator == " "

    def is_number(self, index: int) -> bool:
        key = self.get_key(index)
        if self.has_cue(index, "oh"):
            return self.get_key(index - 1) in self.language.number_words
        return key in self.language.number_words or key[-1:].isdigit()

    def is_cardinal(self, index: int) -> bool:
        return self.get_key(index) in self.language.cardinals

    def is_ordinal(self, index: int) -> bool:
        return self.get_key(index) in self.language.ordinals

    def is_scale(self, index: int) -> bool:
        return self.get_key(index) in self.language.scales

    def is_month(self, index: int) -> bool:
        return self.get_key(index) in self.language.months

    def is_plural(self, index: int) -> bool:
        return self.has_suffix(index, "plural_endings")

    def is_count_noun(self, index: int) -> bool:
        return self.has_cue(index, "durations", "counted")
