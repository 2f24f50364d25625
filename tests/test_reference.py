"""The pages that are made from the code are up to date."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_reference_is_what_the_code_gives(tmp_path):
    """It is made in a process of its own, which has none of the wings that other tests register."""
    subprocess.run([sys.executable, "-m", "tools.reference", tmp_path], cwd=ROOT, check=True)
    for name in ("api.md", "settings.md"):
        stored, made = (
            (folder / name).read_text(encoding="utf-8").splitlines() for folder in (ROOT / "docs", tmp_path)
        )
        assert stored == made, f"docs/{name} is out of date. Run `make reference`, and commit the page."
