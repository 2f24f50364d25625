"""Write api.md and settings.md, in the folder that the argument names or else in docs/."""

import sys
from pathlib import Path

from tools.reference import api, settings

NOTICE = "<!-- Made from the docstrings by `make reference`. Edit those, and not this page. -->"
PAGES = {"api.md": api.blocks, "settings.md": settings.blocks}


def write(folder: Path) -> None:
    """Write each page, with an empty line between its blocks of Markdown."""
    for name, blocks in PAGES.items():
        text = "\n\n".join([NOTICE, *filter(None, blocks())])
        (folder / name).write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    write(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "docs")
