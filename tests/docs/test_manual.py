"""Tests that the manual documents every setting, and that its relative links resolve."""

import re
from pathlib import Path

import pytest

from stapes.gateway.auth.settings import AccessSettings
from stapes.runtime.settings import Settings
from stapes.store.settings import StoreSettings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FIELDS = {
    f"STAPES_{name.upper()}": field
    for settings_type in (Settings, AccessSettings, StoreSettings)
    for name, field in settings_type.model_fields.items()
}


def read_documented_defaults():
    page = (ROOT / "docs/reference/configuration.md").read_text(encoding="utf-8")
    server_sections = page.partition("\n## Clients")[0]
    return re.findall(r"^\| `(STAPES_\w+)` \| (.*?) \|", server_sections, re.MULTILINE)


def format_default(value):
    if value is None or value in ((), {}):
        return "unset"
    if isinstance(value, tuple):
        return f"`{','.join(value)}`"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def list_anchors(page_path):
    headings = re.findall(r"^#+ (.*)", page_path.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_setting_is_documented_once():
    assert sorted(name for name, _ in read_documented_defaults()) == sorted(FIELDS)


def test_documented_defaults_match_the_settings():
    constants = {name: field for name, field in FIELDS.items() if not field.default_factory}
    documented = {name: text for name, text in read_documented_defaults() if name in constants}
    assert documented == {name: format_default(field.default) for name, field in constants.items()}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"
