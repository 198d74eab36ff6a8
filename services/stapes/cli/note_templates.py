"""Reads a note template from a Markdown, plain list or JSON file."""

import re
import unicodedata
from pathlib import Path

from google.protobuf.json_format import Parse, ParseError

from stapes.errors import InvalidInputError
from stapes.runtime.text_files import INVISIBLE_CHARACTERS, read_lines
from stapes.v1.clinical_pb2 import Template

_HEADING = re.compile(r"(#{1,6}) *(.+?)[ #:]*")
_ITEM = re.compile(r"(?:[-*•] |\d+[.)] )?\**([^:]+?)\**(?::\**(.*))?")


def read_template(path: Path) -> Template:
    raw_lines = (line.translate(INVISIBLE_CHARACTERS) for line in read_lines(path, 1))
    normalized = (unicodedata.normalize("NFC", line) for line in raw_lines)
    lines = [" ".join(line.split()) for line in normalized if line.strip(" \t-=*_")]
    if lines and lines[0].startswith("{"):
        try:
            template = Parse("\n".join(lines), Template())
        except ParseError:
            message = f"{path}: expected JSON `sections`, each with a `title` and a `description`"
            raise InvalidInputError(message) from None
    else:
        is_markdown = any(map(_HEADING.fullmatch, lines))
        template = _parse_markdown_template(lines) if is_markdown else _parse_list_template(lines)
    if not template.sections:
        raise InvalidInputError(f"{path} has no headings")
    return template


def _parse_markdown_template(lines: list[str]) -> Template:
    """Returns a template with one section per heading in `lines`, excluding the document title."""
    levels = [len(match[1]) for line in lines if (match := _HEADING.fullmatch(line))]
    if len(levels) == 1 and (title := _HEADING.fullmatch(lines[0])):
        return Template(title=title[2], sections=_parse_list_template(lines[1:]).sections)
    template, has_title = Template(), levels[0] < min(levels[1:], default=0)
    for line in lines:
        if not (heading := _HEADING.fullmatch(line)):
            for section in template.sections[-1:]:
                section.description = f"{section.description} {line}".strip()
        elif has_title and not template.title:
            template.title = heading[2]
        else:
            template.sections.add(title=heading[2])
    return template


def _parse_list_template(lines: list[str]) -> Template:
    """Returns a template with one section per "title" or "title: description" in `lines`."""
    template = Template()
    for item in filter(None, map(_ITEM.fullmatch, lines)):
        template.sections.add(title=item[1].strip(), description=(item[2] or "").strip())
    return template
