"""Rewrites the reference in docs/configuration.md from the schema: `make docs`."""

import sys
from pathlib import Path

from ...daemon.commands.live_keys import is_live
from .schema_outline import iterate_tables

GENERATED_MARKER = "<!-- From here on, `make docs` writes this page from the schema. -->\n"


def update_reference(page: str) -> str:
    lines = []
    for table in iterate_tables():
        lines += ["", f"### `{table.heading}`" if table.path else "### Top level", ""]
        if table.description and table.path:
            lines += [table.description[0].upper() + table.description[1:], ""]
        lines += ["| Key | Value | Default | Live | Meaning |", "|---|---|---|---|---|"]
        for key in table.keys:
            live = "yes" if is_live(".".join((*table.path, key.name))) else ""
            default = f"`{key.default}`" if key.default else ""
            cells = [f"`{key.name}`", key.kind, default, live, key.description]
            lines.append(f"| {' | '.join(cell.replace('|', '&#124;') for cell in cells)} |")
    return page.partition(GENERATED_MARKER)[0] + GENERATED_MARKER + "\n".join(lines) + "\n"


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(update_reference(path.read_text(encoding="utf-8")), encoding="utf-8")
