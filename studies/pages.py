"""Writing a measured table into the manual."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"


def write_table(page: str, name: str, rows: Sequence[Mapping[str, str]]) -> None:
    """Print a table, and put it in place of the one under ``<!-- name -->`` on a page."""
    aligns = ["---", *["--:"] * (len(rows[0]) - 1)]
    lines = [list(rows[0]), aligns, *(row.values() for row in rows)]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
    print(f"\n{name}\n\n{table}", flush=True)
    path, mark = DOCS / page, f"<!-- {name} -->\n\n"
    text, found = re.subn(rf"{re.escape(mark)}(\|.*\n)*", lambda _: mark + table, path.read_text())
    if not found:
        raise LookupError(f"{page} has no place marked {mark.strip()}")
    path.write_text(text)
