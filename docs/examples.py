"""Run the ``pycon`` examples of the README and the manual.

Each page runs from top to bottom in an empty folder. A page that shows ``figures/NAME.png`` right
after an example shows the figure that the example drew.
"""

import argparse
import contextlib
import doctest
import io
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import matplotlib

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(
    r"^```pycon\n(?P<code>.*?)^```\n(?:\s*!\[[^\]]*\]\((?P<figure>[^)]+)\))?", re.M | re.S
)
STATEMENT = re.compile(
    r"^(?P<typed>>>> .*\n(?:\.\.\.(?: .*)?\n)*)(?P<shown>(?:(?!>>> ).*\n)*)", re.M
)
TRACEBACK = "Traceback (most recent call last):\n"
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS


def execute(typed: str, shown: str, scope: dict[str, Any]) -> str:
    """What a statement prints. It may raise only where the page shows it raising."""
    source = "".join(f"{line[4:]}\n" for line in typed.splitlines())
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            exec(compile(source, "<example>", "single"), scope)
        except Exception as error:
            if not shown.startswith(TRACEBACK):
                raise
            return f"{TRACEBACK}{type(error).__module__}.{type(error).__name__}: {error}\n"
    return output.getvalue()


def agrees(shown: str, printed: str) -> bool:
    """Whether the page shows what was printed, up to spacing and ``...``."""
    if shown.startswith(TRACEBACK):
        shown = re.sub(r"^\s+\.\.\.\n", "", shown, flags=re.M)
    return doctest.OutputChecker().check_output(shown, printed, FLAGS)


def save_figure(path: Path | None) -> None:
    """Write the current figure if it is wanted, and close all."""
    import matplotlib.pyplot as plt

    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        plt.savefig(path, dpi=110, metadata={"Software": None})
    plt.close("all")


def rerun(page: Path, *, draw: bool) -> tuple[str, list[str]]:
    """The page with its outputs brought up to date, and an account of those that were stale."""
    scope: dict[str, Any] = {"__name__": "__main__"}
    stale = []

    def statement(match: re.Match[str]) -> str:
        typed, shown = match["typed"], match["shown"]
        printed = execute(typed, shown, scope)
        if agrees(shown, printed):
            return match[0]
        stale.append(f"{page.name}\n{typed}-- shows\n{shown}-- but prints\n{printed}")
        return typed + printed

    def block(match: re.Match[str]) -> str:
        code = STATEMENT.sub(statement, match["code"])
        save_figure(page.parent / match["figure"] if draw and match["figure"] else None)
        return match[0].replace(match["code"], code, 1)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return BLOCK.sub(block, page.read_text("utf-8")), stale


def demo(figure: Path) -> None:
    """Run the README's first example aloud."""
    scope: dict[str, Any] = {"__name__": "__main__"}
    first = next(BLOCK.finditer((ROOT / "README.md").read_text("utf-8")))
    for match in STATEMENT.finditer(first["code"]):
        print(match["typed"] + execute(match["typed"], match["shown"], scope), end="")
    save_figure(figure)
    print(f"\nThe plot is in {figure}.")


def main() -> int:
    """Do what the command line asks, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "refresh", "demo"])
    parser.add_argument("paths", nargs="*", type=Path, help="some pages, or the demo's figure")
    arguments = parser.parse_args()
    matplotlib.use("Agg")
    if arguments.action == "demo":
        demo(arguments.paths[0] if arguments.paths else Path("demo.png"))
        return 0
    refresh, failures = arguments.action == "refresh", 0
    for page in arguments.paths or [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text, stale = rerun(page.resolve(), draw=refresh)
        print(f"{page.name}: {len(stale)} outputs {'rewritten' if refresh else 'stale'}")
        if stale and refresh:
            page.write_text(text, "utf-8")
        elif stale:
            print(*stale, sep="\n")
            failures += len(stale)
    if failures:
        print("If the new outputs are right, `make examples` writes them in.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
