"""A gene finder's scores and loci, in the report and in the terminal."""

import re

from longrnn.genomes.pictures import drawing
from longrnn.report.layout import render
from longrnn.report.mistakes import mistakes_in
from longrnn.report.tables import show_scores
from longrnn.report.text import console
from tests.report.test_pages import HOSTILE, Page

SHARES = {"precision": 0.75, "recall": 0.5, "f1": 0.6}
LEVELS = {level: SHARES | {"gold": 6000, "predicted": 4000, "right": 3000} for level in ("base", "exon", "gene")}


def mistakes(**details):
    """The HTML of a gene finder's mistakes."""
    usual = {"labels": {}, "confusions": [], "stretches": [], "majority_label": None, "majority_accuracy": 0.5}
    return render("mistakes.html", labels=[], mistakes=mistakes_in(usual | details, by_row=False))


def boxes(svg):
    """The left edge, the top and the right edge of each exon."""
    return [tuple(map(float, box)) for box in re.findall(r"M([0-9.]+) ([0-9]+)H([0-9.]+)v", svg)]


def test_exons_lie_to_scale_within_the_picture_and_genes_that_overlap_lie_apart():
    track = [drawing.Gene(1, 0, [(0, 500), (900, 1096), (1480, 1576)]), drawing.Gene(-1, 0, [(1500, 3000)])]
    svg = drawing.locus(1000, 1960, {"": [*track, drawing.Gene(1, 0, [(2000, 2100)])]})
    first, second, third = boxes(svg)
    assert [first[::2], second[::2], third[::2]] == [(20, 116), (500, 596), (520, 980)]
    assert first[1] == second[1] < third[1] - 10
    assert '<text x="119.5" y="11" text-anchor="middle">1,100</text>' in svg


def test_text_in_a_drawing_stays_text():
    page = Page(drawing.locus(0, 9, {HOSTILE: [drawing.Gene(1, 0, [(0, 9)], HOSTILE)]}))
    assert "img" not in page.tags and page.all.count(HOSTILE) == 2


def test_a_locus_shows_both_rows_and_marks_the_exons_that_differ():
    gold = {"strand": 1, "partial": 0, "exons": [[100, 200], [300, 400]]}
    predicted = gold | {"exons": [[100, 200], [350, 400]]}
    source = mistakes(loci=[{"document": 2, "start": 0, "end": 910, "gold": [gold], "predicted": [predicted]}])
    marked = "".join(re.findall('<path class="differs"[^>]*>', source))
    assert [box[::2] for box in boxes(marked)] == [(370, 470), (420, 470)] and len(boxes(source)) == 4
    assert "Validation document 2, from 1 to 910" in source
    assert not re.search("Loci|Bases, exons", mistakes())


def test_the_levels_are_shown_in_the_report_and_by_eval(capsys):
    assert "exon6,0004,0003,00075.00%50.00%60.00%" in Page(mistakes(levels=LEVELS)).all
    usual = dict.fromkeys(["macro_f1", "position_macro_f1", "accuracy", "majority_accuracy", "loss"], 0.5)
    counts = dict.fromkeys(["gold_spans", "predicted_spans", "positions", "documents"], 1)
    scores = SHARES | usual | counts | {"labels": {}, "majority_label": None, "levels": LEVELS}
    show_scores(console(), scores, by_row=False)
    assert "gene 6,000 4,000 3,000 75.00% 50.00% 60.00%" in " ".join(capsys.readouterr().out.split())
