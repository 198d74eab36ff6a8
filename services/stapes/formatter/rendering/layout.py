"""Spacing and capitalization of each token, given the text that precedes it."""

from dataclasses import dataclass

from stapes.core.transcript import Token, TokenType
from stapes.formatter.preprocessing.token_sequence import QUOTE_NAMES, SENTENCE_TERMINATORS
from stapes.language.schema import Language, PunctuationSymbol

_OPENERS = "([{/-"
_NUMERIC_TYPES = (
    TokenType.NUMBER,
    TokenType.RANGE,
    TokenType.DATE,
    TokenType.TIME,
    TokenType.MEASUREMENT,
)


@dataclass(slots=True)
class LayoutState:
    language: Language
    needs_space: bool = False
    needs_capital: bool = True
    at_line_start: bool = True
    in_quote: bool = False
    list_number: int = 0
    ends_with_period: bool = False
    ends_with_digit: bool = False

    @classmethod
    def from_text(cls, text: str, language: Language) -> "LayoutState":
        line, symbols = text.replace("\r", "\n").rpartition("\n")[2], language.punctuation_symbols
        open_quote, close_quote = symbols["open_quote"].written, symbols["close_quote"].written
        in_quote = line.count('"') % 2 == 1 or line.rfind(open_quote) > line.rfind(close_quote)
        openers = _OPENERS + "“" * (close_quote != "“")
        openers += open_quote * (in_quote and symbols["open_quote"].joins_right)
        previous, last = ["", "", *line.split()][-2:]
        joins_right = line.endswith(tuple(openers)) or (in_quote and line.endswith('"'))
        joins_right |= last.lower().replace("’", "'") in language.cues["elisions"]
        if not (joins_right and last[:1].isalpha()):
            last = last.rstrip("\"”')]([“„«»") or previous
        is_abbreviation = last[:-1].lower() in language.cues["abbreviations"] or "." in last[-3:-1]
        is_ordinal = last[:-1].isdigit() and previous.lower() in language.cues["before_ordinal"]
        is_title = last.lower() in language.titles and last.endswith(".")
        ends_sentence = last.endswith(tuple(SENTENCE_TERMINATORS)) and not is_ordinal
        ends_sentence = ends_sentence and not (is_abbreviation and last[-2].isalpha())
        labels = (row.lstrip().partition(". ")[0].rstrip(".") for row in text.splitlines()[::-1])
        return cls(
            language,
            needs_space=bool(line) and not line[-1].isspace() and not joins_right,
            needs_capital=not last or ends_sentence or is_title,
            at_line_start=not line.strip(),
            in_quote=in_quote,
            list_number=next((int(n) for n in labels if n.isdecimal() and len(n) <= 2), 0),
            ends_with_period=line.endswith(".") and is_abbreviation,
        )

    def write_token(self, token: Token, keep_case: bool = False) -> Token:
        text = token.text
        can_capitalize = not keep_case and token.type in (TokenType.WORD, TokenType.DATE)
        # Mixed-case words, such as pH and mRNA, keep their case.
        if self.needs_capital and can_capitalize and text.partition(" ")[0].islower():
            text = text[0].upper() + text[1:]
        token = Token(text, token.words, token.type, self.needs_space, token.review_flag)
        self.needs_space, self.needs_capital, self.at_line_start = True, False, False
        self.ends_with_period = text.endswith(".")
        self.ends_with_digit = token.type in _NUMERIC_TYPES and text[-1].isdigit()
        return token

    def write_punctuation(self, symbol: PunctuationSymbol, word_range: range) -> Token:
        if symbol.name == "quote" and self.in_quote:
            symbol = self.language.punctuation_symbols["close_quote"]
        if symbol.name in QUOTE_NAMES:
            self.in_quote = symbol.name != "close_quote"
        elif symbol.written == '"':
            self.in_quote = not symbol.joins_left
        # "b.i.d." takes no second period.
        text = "" if symbol.written == "." and self.ends_with_period else symbol.written
        space_before = self.needs_space and not symbol.joins_left
        self.needs_space = not symbol.joins_right
        self.needs_capital = symbol.ends_sentence or (self.needs_capital and text not in ",;:")
        self.at_line_start = text.isspace()
        self.ends_with_period = self.ends_with_digit = False
        return Token(text, word_range, TokenType.PUNCTUATION, space_before)

    def write_disfluency(self, text: str, word_range: range) -> Token:
        token = Token(f"[{text}]", word_range, TokenType.DISFLUENCY, self.needs_space)
        self.needs_space, self.at_line_start, self.ends_with_period = True, False, False
        return token

    def write_list_item(self, number: int, word_range: range) -> Token:
        text = f"{number}." if self.at_line_start else f"\n{number}."
        self.needs_space = self.needs_capital = self.ends_with_period = True
        self.at_line_start = self.ends_with_digit = False
        self.list_number = number
        return Token(text, word_range, TokenType.NUMBER, space_before=False)
