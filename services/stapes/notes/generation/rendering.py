"""Renders a note as plain text or Markdown."""

import re
from collections.abc import Callable, Iterator

from stapes.notes.generation.passages import sanitize_line
from stapes.notes.parsing.rule_table import load_rule_table
from stapes.v1.clinical_pb2 import Citation, HeldBack, Note, Statement

# Characters that can start emphasis, a link, an autolink, HTML, a table or a list.
_MARKUP = re.compile(r"[\\`*_\[\]<>#|&~@$]|:(?=//)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )")


def render_text(note: Note) -> str:
    return "\n".join(_render_lines(note, sanitize_line, "{}", "{}:"))


def render_markdown(note: Note) -> str:
    return "\n".join(_render_lines(note, _escape_markdown, "# {}", "## {}\n"))


def render_statement(statement: Statement) -> str:
    """Returns the text of `statement`, quoted if verbatim, followed by its citations."""
    locations = ", ".join(dict.fromkeys(map(_format_citation, statement.citations)))
    text = f"“{statement.text}”" if statement.quoted else statement.text
    return f"{text} [{locations}]" if locations else text


def _escape_markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", sanitize_line(text))


def _render_lines(
    note: Note, escape_text: Callable[[str], str], title_format: str, heading_format: str
) -> Iterator[str]:
    yield from (title_format.format(escape_text(note.title)), "", escape_text(note.notice))
    for section in note.sections:
        yield from ("", heading_format.format(escape_text(section.title)))
        items = [f"- {escape_text(render_statement(s))}" for s in section.statements]
        yield from items or [escape_text(note.no_information)]
    if note.held_back:
        yield from ("", heading_format.format(load_rule_table(note.language).labels["held_back"]))
        for held in note.held_back:
            reason = HeldBack.Reason.Name(held.reason).removeprefix("REASON_").lower()
            item = f"{render_statement(held.statement)} ({reason})"
            yield f"- {escape_text(item)}"


def _format_citation(citation: Citation) -> str:
    if not citation.HasField("start"):
        return f"L{citation.segment_id}"
    return "{}:{:02}".format(*divmod(citation.start.seconds, 60))
