"""Resolves language tags, and reads their formatting tables."""

from typing import Any

from stapes.errors import InvalidInputError
from stapes.language.data_files import list_tags, read_table

BASE_TABLE_NAME = "base"
# Languages that Whisper transcribes and that have no table. Their text passes through unchanged.
UNFORMATTED_CODES = """
af am ar as az ba be bg bn bo br bs ca cs cy da el es et eu fa fi fo gl gu ha haw he hi hr ht hu hy
id is it ja jw ka kk km kn ko la lb ln lo lt lv mg mi mk ml mn mr ms mt my ne nl oc pa pl ps ro ru
sa sd si sk sl sn so sq sr su sv sw ta te tg th tk tl tr tt uk ur uz vi yi yo yue zh
""".split()  # noqa: SIM905
AUTO_LANGUAGE = "auto"
_CODE_ALIASES = {"no": "nb", "nn": "nb"}  # every Norwegian dialect is written as bokmål
_TAG_ALIASES = dict.fromkeys(["en-UK", "en-IE", "en-AU", "en-NZ", "en-IN", "en-ZA"], "en-GB")


def resolve_tag(tag: str) -> str:
    """Returns `tag` normalized, keeping its region only if a table exists for that region.

    Raises `InvalidInputError` if the language is unknown.
    """
    code, *subtags = tag.strip().lower().replace("_", "-").partition(".")[0].split("-")
    code = _CODE_ALIASES.get(code, code)
    if code not in (*list_formatted_codes(), *UNFORMATTED_CODES, AUTO_LANGUAGE):
        raise InvalidInputError(
            f"Unknown language. Supported: {', '.join(list_formatted_codes())}, "
            "and without formatting the other languages of Whisper."
        )
    regional_tags = (f"{code}-{subtag.upper()}" for subtag in subtags)
    candidates = (_TAG_ALIASES.get(name, name) for name in regional_tags)
    return next((name for name in candidates if name in list_tags("formatting")), code)


def list_formatted_codes() -> list[str]:
    return [name for name in list_tags("formatting") if len(name) <= 3]


def read_formatting_table(tag: str) -> dict[str, Any]:
    return read_table(tag if tag in list_tags("formatting") else BASE_TABLE_NAME, "formatting")


def get_language_code(tag: str) -> str:
    return resolve_language(tag).partition("-")[0]


def resolve_language(tag: str) -> str:
    return resolve_tag(tag or "en")
