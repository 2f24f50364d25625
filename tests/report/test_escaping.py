"""Markup in any string of a run stays text in its pages."""

import json
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import pytest

import longrnn
from longrnn.errors import LongRNNError
from longrnn.report.comparison import comparison_page
from longrnn.report.page import run_page
from longrnn.report.record import RunRecord
from longrnn.report.writing import report_on
from longrnn.storage.run_folder import RunFolder
from longrnn.training.progress import Plan

FIXTURES = Path(__file__).parents[1] / "fixtures"
MARKUP = "</style></title></svg>\"'><img src=x onerror=alert(1)>&amp;{{ 7 * 7 }}"


class Outline(HTMLParser):
    """A page's tags with the names of their attributes, and all that it has as text."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, *(name for name, _ in attributes)))
        self.text += "".join(value or "" for _, value in attributes)

    def handle_data(self, data):
        self.text += data


def marked(value, mark, key=""):
    """Add `mark` to every string in a run's notes, and to the keys that are names."""
    if isinstance(value, dict):
        renamed = key in ("labels", "breakdown", "levels")
        found = {name + mark * renamed: marked(each, mark, name) for name, each in value.items()}
        return found | ({f"more{mark}": 1.5} if key in ("settings", "kept") else {})
    if isinstance(value, list):
        return [marked(each, mark) for each in value]
    if key == "text":
        return (mark * len(value))[: len(value)]
    return value + mark if isinstance(value, str) and value != "none" else value


def pages(fixture, mark):
    run = RunRecord.read(RunFolder(FIXTURES / fixture / "run"))
    plan = vars(run.plan) | {"warnings": ["warning"], "excerpt": "excerpt", "device": "cpu, kernel portable (why)"}
    record = RunRecord(Plan(**marked(plan, mark)), run.rows, marked(run.kept, mark, "kept"), marked(run.sources, mark))
    return run_page(f"run{mark}", record), comparison_page({f"a{mark}": record, f"b{mark}": run})


@pytest.mark.parametrize(
    ("fixture", "part"),
    [
        ("v2-tracks", 'class="stretch"'),
        ("v2-word-tags", 'class="stretch"'),
        ("v2-columns", 'class="plot"'),
        ("v2-spliced-genes", "<th>level"),
        ("v1-words", "<svg"),
    ],
)
def test_markup_in_every_string_changes_no_tag_and_is_shown_as_it_is(fixture, part):
    harmless = "!".rjust(len(MARKUP), "@")
    plain_pages = pages(fixture, harmless)
    assert part in plain_pages[0]
    for plain, hostile in zip(map(Outline, plain_pages), map(Outline, pages(fixture, MARKUP)), strict=True):
        assert hostile.tags == plain.tags
        assert hostile.text.count(MARKUP) == plain.text.count(harmless) > 5


def test_a_control_character_is_shown_as_its_picture():
    page, _ = pages("v1-words", "\x1b")
    assert "<h1>run\N{SYMBOL FOR ESCAPE}</h1>" in page
    assert "\x1b" not in page


def test_no_template_turns_escaping_off():
    templates = list(Path(longrnn.__file__).parent.rglob("*.html"))
    assert len(templates) > 5
    assert [path.name for path in templates if re.search(r"\| *safe|autoescape", path.read_text())] == []


def test_notes_that_a_template_cannot_lay_out_are_refused(tmp_path):
    run = shutil.copytree(FIXTURES / "v2-tracks" / "run", tmp_path / "run")
    kept = json.loads((run / "validation.json").read_text())
    kept["details"]["stretches"][0]["gold"] = 3
    (run / "validation.json").write_text(json.dumps(kept))
    with pytest.raises(LongRNNError, match="has no whole plan"):
        report_on([run])
