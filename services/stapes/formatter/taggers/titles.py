"""Tags a title before a name: "doctor patel", but not "the doctor said"."""

from stapes.core.transcript import TokenType
from stapes.formatter.preprocessing.token_sequence import TokenSequence
from stapes.formatter.punctuation.capitalization import is_name
from stapes.formatter.taggers.entities import Term


def tag_title(tokens: TokenSequence, start: int) -> Term | None:
    title, end = tokens.language.titles.get(tokens.get_key(start)), start + 1
    if title is None or tokens[start].text.isupper():
        return None
    has_name = tokens.is_content_word(end) and not tokens.has_cue(end, "not_names")
    if tokens.grammar.has_dictionary:
        is_abbreviated = len(tokens.get_key(start)) <= len(title) + 1
        has_name = has_name and is_name(tokens, end)
        if tokens.is_punctuated or not (has_name or is_abbreviated):
            return None
        has_name &= not tokens.get_key(end).endswith(".")  # "Dr. med."
    elif tokens.has_cue(start, "title_nouns"):
        is_noun = tokens.is_determiner(start - 1) or tokens.has_cue(start - 1, "before_title_noun")
        precedes_verb = tokens.has_suffix(end, "past_endings") and tokens[end].text.islower()
        if tokens.is_punctuated and has_name:  # a cased model capitalizes names
            has_name = tokens[end].text.istitle()
        if is_noun or precedes_verb or not has_name:
            return None
    return Term(start, end, title, TokenType.WORD, is_title=has_name or end == len(tokens))
