"""A gene finder's scores and loci, in the report and in the terminal."""

import re
from pathlib import Path

from longrnn.files.markup import templates
from longrnn.genomes.pictures.drawing import Gene, Locus
from longrnn.genomes.pictures.report import pictures
from longrnn.report.page import run_page
from longrnn.report.record import RunRecord
from longrnn.report.scores import show_scores
from longrnn.report.text import console
from longrnn.storage.run_folder import RunFolder
from tests.report.test_pages import HOSTILE, Page


def drawn(locus):
    return str(templates("longrnn.genomes.pictures").get_template("locus.html").module.draw(locus))


def boxes(svg):
    """The left and the right edge of each exon."""
    return [tuple(map(float, box)) for box in re.findall(r"M([0-9.]+) -5H([0-9.]+)v", svg)]


def test_exons_lie_to_scale_within_the_picture_and_genes_that_overlap_lie_apart():
    track = [Gene(1, 0, [(0, 500), (900, 1096), (1480, 1576)]), Gene(-1, 0, [(1500, 3000)]), Gene(1, 0, [(2000, 2100)])]
    svg = drawn(Locus(1000, 1960, {"": track}))
    assert boxes(svg) == [(20, 116), (500, 596), (520, 980)]
    assert re.findall(r"translate\(0 (\d+)", svg) == ["34", "50"]
    assert '<text x="119.5" y="11" text-anchor="middle">1,100</text>' in svg


def test_text_in_a_drawing_stays_text():
    page = Page(drawn(Locus(0, 9, {HOSTILE: [Gene(1, 0, [(0, 9)], HOSTILE)]})))
    assert "img" not in page.tags and page.all.count(HOSTILE) == 2


def test_a_locus_shows_both_rows_and_marks_the_exons_that_differ():
    gold = {"strand": 1, "partial": 0, "exons": [[100, 200], [300, 400]]}
    predicted = gold | {"exons": [[100, 200], [350, 400]]}
    source = pictures({"loci": [{"document": 2, "start": 0, "end": 910, "gold": [gold], "predicted": [predicted]}]})
    marked = "".join(re.findall('<path class="differs"[^>]*>', source))
    assert boxes(marked) == [(370, 470), (420, 470)] and len(boxes(source)) == 4
    assert "Validation document 2, from 1 to 910" in source
    assert pictures({"loci": []}) == ""


def test_the_levels_are_shown_in_the_report_and_by_eval(capsys):
    run = RunRecord.read(RunFolder(Path(__file__).parents[1] / "fixtures" / "v2-spliced-genes" / "run"))
    details = run.kept["details"]
    details["levels"]["exon"] = {
        "gold": 6000,
        "predicted": 4000,
        "right": 3000,
        "precision": 0.75,
        "recall": 0.5,
        "f1": 0.6,
    }
    assert "exon6,0004,0003,00075.00%50.00%60.00%" in Page(run_page("run", run)).all
    show_scores(console(), details, by_row=False)
    assert "exon 6,000 4,000 3,000 75.00% 50.00% 60.00%" in " ".join(capsys.readouterr().out.split())
