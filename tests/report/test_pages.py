import json
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from tensorboardX.proto.event_pb2 import Event

import longrnn
from longrnn import Document, Span
from longrnn.files import html
from longrnn.report.chart import chart
from tests.support import TINY, metrics, toy_documents, write_jsonl

HOSTILE = '</script><img src=x onerror="alert(1)">&amp;'


class Page(HTMLParser):
    """Its tags, and the text of its documents and of their spans, in all parts."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.open, self.text, self.all, self.spans = [], [], "", "", {}
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.open.append((tag, dict(attributes)))

    def handle_endtag(self, tag):
        while self.open and self.open.pop()[0] != tag:
            pass

    def handle_data(self, data):
        tag, attributes = self.open[-1] if self.open else ("", {})
        self.all += data
        if attributes.get("type") == "text/html":
            part = Page(data)
            self.tags, self.text = self.tags + part.tags, self.text + part.text
            self.spans = {key: self.spans.get(key, "") + part.spans.get(key, "") for key in self.spans | part.spans}
        elif ("div", {}) in self.open:
            self.text += data
            if tag == "span":
                self.spans[attributes["title"]] = self.spans.get(attributes["title"], "") + data


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One validation span has a label that training never saw."""
    run = tmp_path_factory.mktemp("report") / "<b>"
    valid = [*toy_documents(9, 1), Document("ab abc <b> de 12", [Span(3, 6, HOSTILE), Span(14, 16, "NUM")])]
    settings = TINY | {"batch_size": 8, "lr": 0.03, "steps": 100, "eval_every": 50, "tensorboard": True}
    longrnn.train(toy_documents(99), run, valid=valid, quiet=True, **settings)
    return run


def test_the_report_shows_the_kept_models_mistakes_and_runs_nothing(run, cli, tmp_path):
    copy = shutil.copytree(run, tmp_path / run.name, ignore=shutil.ignore_patterns("report.html"))
    assert cli("report", copy).out == f"{copy / 'report.html'}\n"
    source = (run / "report.html").read_text()
    assert (copy / "report.html").read_text() == source
    page, kept = Page(source), json.loads((run / "validation.json").read_text())
    assert page.tags.count("svg") == 3 and not {"img", "script", "link"} & set(page.tags)
    assert all(text in page.all for text in (HOSTILE, "<b>", f"{kept['f1']:.2%}", "weights and optimiser"))
    (stretch,) = (each for each in kept["details"]["stretches"] if each["document"] == 10)
    assert (stretch["text"], stretch["wrong"][:3]) == ("ab abc <b> de 12", [3, 4, 5])
    assert stretch["gold"] == [[[14, None], [2, "NUM"]]] and [3, "QUOTE"] in stretch["predicted"][0]
    assert "stretches" not in (run / "model" / "model.json").read_text()
    assert (cli("report", tmp_path).status, "not a run folder" in cli("report", tmp_path).err) == (2, True)


@pytest.fixture
def report_with(run, cli, tmp_path):
    """Gives the run's report, as it is if its only stretch has this text and these runs of labels."""

    def source(text, gold, predicted):
        copy = shutil.copytree(run, tmp_path / "run")
        kept = json.loads((copy / "validation.json").read_text())
        stretch = {"document": 1, "start": 0, "text": text, "wrong": [], "gold": [gold], "predicted": [predicted]}
        kept["details"]["stretches"] = [stretch]
        (copy / "validation.json").write_text(json.dumps(kept))
        assert cli("report", copy).status == 0
        return (copy / "report.html").read_text()

    return source


def test_a_row_of_one_label_names_only_the_spans_that_have_room(report_with):
    source = report_with("ab cdefg", [[2, "QUOTE"], [1, None], [5, "QUOTE"]], [[2, "NUM"], [6, "QUOTE"]])
    cells = re.findall(r'<td colspan[^>]* title="(\w+)">(\w*)</td>', source)
    assert cells == [("QUOTE", ""), ("QUOTE", "QUOTE"), ("NUM", "NUM"), ("QUOTE", "QUOTE")]


@pytest.mark.parametrize(("text", "shown"), [("xy", "xy"), (["new", "cats"], "new  cats")])
def test_the_words_of_a_stretch_stand_apart_and_its_characters_do_not(report_with, text, shown):
    assert shown in Page(report_with(text, [[2, "NUM"]], [[2, None]])).all


@pytest.mark.parametrize(
    ("values", "ends"),
    [
        ([1, 1], ("0", "1")),
        ([0], ("0", "1")),
        ([0.02, 3], ("0.01", "10")),
        ([-2, 2], ("-2", "2")),
        ([0, 8e35], ("0", "8e+35")),
    ],
)
def test_an_axis_encloses_flat_lone_steep_and_negative_curves(values, ends):
    drawn = ElementTree.fromstring(chart("loss", {"run": list(enumerate(values, 1))}, "g", log=True).svg)
    ticks = sorted((text.text for text in drawn.iterfind(".//g[@class='axis left']//text")), key=float)
    assert (ticks[0], ticks[-1]) == ends


def test_tensorboard_gets_the_rows_of_the_log(run):
    content, found = next((run / "tensorboard").iterdir()).read_bytes(), []
    while content:
        size = int.from_bytes(content[:8], "little")
        event, content = Event.FromString(content[12 : 12 + size]), content[16 + size :]
        found += [(event.step, value.simple_value) for value in event.summary.value if value.tag == "valid/loss"]
    assert found == [(row["step"], pytest.approx(row["valid_loss"])) for row in metrics(run)]


@pytest.mark.parametrize("part", [7, 250, 10**6])
def test_the_coloured_text_is_the_text_with_its_spans_however_it_is_parted(model, tmp_path, monkeypatch, part):
    monkeypatch.setattr(html, "PART", part)
    text = toy_documents(1, 2, (200, 201))[0].content + HOSTILE + "<!--<script>"
    data = write_jsonl(tmp_path / "a.jsonl", [Document("", id=HOSTILE), Document(text, id="b"), Document("ab", id="c")])
    model.tag_files(data, tmp_path / "out.html")
    page = Page((tmp_path / "out.html").read_text())
    assert page.text == text + "ab" and "img" not in page.tags and HOSTILE in page.all
    expected = {f"{span.label} {span.start}-{span.end}": text[span.start : span.end] for span in model.tag(text)}
    assert {title.partition(":")[0]: shown for title, shown in page.spans.items()} == expected
    assert (page.tags.count("script") == 1) == (part > len(text))
