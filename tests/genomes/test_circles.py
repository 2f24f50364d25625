"""Genes across the origin of a circular sequence."""

import pytest

import longrnn
from longrnn import Document
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from longrnn.genomes.finder import origin
from tests.genomes.support import genbank, genes_of, genome, transcripts, write_lines

TEXT = genome(12, 3).content


def proteins(text):
    """Without the scraps that so small a model finds by chance."""
    found = ("".join(record.split("\n")[1:]) for record in text.split(">")[1:])
    return sorted(protein for protein in found if len(protein) > 20)


def cuts_within(finder, label):
    """Places in an exon and in an intron of a gene on that strand."""
    exons = next(each for each in genes_of(finder.tag(TEXT)) if len(each) > 1 and each[0].label == label)
    return [exons[0].start + 1, exons[1].start + 8, exons[1].start, exons[0].end + 5]


@pytest.mark.parametrize("reach", [origin.REACH, 900], ids=["a short circle", "a long one"])
@pytest.mark.parametrize("label", ["CDS+", "CDS-"])
def test_a_circle_has_the_same_proteins_wherever_it_is_cut(run, finder, cli, tmp_path, monkeypatch, label, reach):
    monkeypatch.setattr(origin, "REACH", reach)
    turns = [TEXT[cut:] + TEXT[:cut] for cut in cuts_within(finder, label)]
    files = {
        "whole.fa": [line for number in range(len(turns)) for line in (f">c{number}", TEXT)],
        "cut.fa": [line for number, text in enumerate(turns) for line in (f">c{number} [topology=circular]", text)],
    }
    whole, cut = write_lines(tmp_path, files)
    assert proteins(cli("tag", run, cut, "--to", "faa").out) == proteins(cli("tag", run, whole, "--to", "faa").out)


def test_each_format_writes_the_gene_as_it_can(run, finder, cli, tmp_path):
    cut = cuts_within(finder, "CDS-")[1]
    text = TEXT[cut:] + TEXT[:cut]
    record = genbank([Document(text, id="c")])
    files = {"a.fa": [">c", text], "b.fa": [">c length=9 circular=true", text]}
    linear, declared, flat = write_lines(tmp_path, files | {"c.gb": [record[0] + " circular", *record[1:]]})
    gff = cli("tag", run, linear, "--circular").out
    assert gff == cli("tag", run, declared).out == cli("tag", run, flat).out
    assert "partial" not in gff and "partial" in cli("tag", run, linear).out

    spans = longrnn.load(run, circular=True).tag(text)
    expected = [(span.start, span.end) for span in genes_of(spans)[-1]]
    assert expected[0][0] > expected[-1][0] and len(genes_of(spans)) == 12
    for suffix in ("gff3", "gtf"):
        cli("tag", run, declared, "--out", out := tmp_path / f"out.{suffix}")
        (wrapped,) = (exons for _, partial, exons in transcripts(read_labelled([linear, out], Reading())) if partial)
        assert [exon[:2] for exon in wrapped] == expected[::-1]
    bed = [line.split("\t") for line in cli("tag", run, declared, "--to", "bed").out.splitlines()]
    assert [(line[2] == str(len(text)), line[1] == "0") for line in bed if "partial" in line[3]] == [(1, 0), (0, 1)]
    assert "<svg" in cli("tag", run, declared, "--to", "html").out


def test_an_empty_circle_makes_no_circle_of_the_next_record(run, finder, cli, tmp_path):
    cut = cuts_within(finder, "CDS+")[1]
    (path,) = write_lines(tmp_path, {"a.fa": [">a circular=true", ">b", TEXT[cut:] + TEXT[:cut], ">c circular=Y", "A"]})
    assert "partial" in cli("tag", run, path).out
