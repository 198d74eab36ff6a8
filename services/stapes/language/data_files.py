"""Locates and reads the language tables in `data/TAG/`."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from deepmerge import always_merger

DATA_DIRECTORY = Path(__file__).with_name("data")


def read_table(tag: str, table_name: str) -> dict[str, Any]:
    """Returns the table `table_name` of `tag`, merged over the parent table named in `extends`."""
    table = tomllib.loads((DATA_DIRECTORY / tag / f"{table_name}.toml").read_text(encoding="utf-8"))
    base = read_table(table["extends"], table_name) if "extends" in table else {}
    return always_merger.merge(base, table)


@cache
def list_tags(table_name: str) -> list[str]:
    return sorted(path.parent.name for path in DATA_DIRECTORY.glob(f"*/{table_name}.toml"))
