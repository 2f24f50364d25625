"""Damaged annotations are repaired where the data proves how, and are otherwise refused."""

import json

import pytest

from longrnn import Document, LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from longrnn.genomes.exons import exons_of
from tests.files.samples import FASTA, GENBANK, GFF
from tests.support import read_files

TEXT = "Then Oskar cycled to Norvik today ."
NAMES = [(5, 10), (21, 27)]


def documents(start_shift, end_shift, text=TEXT):
    return [Document(text, [Span(start + start_shift, end + end_shift, "NAME") for start, end in NAMES])] * 10


@pytest.mark.parametrize(
    ("data", "share"),
    [
        (documents(2, 2), "100%"),
        (documents(1, 0), "100%"),
        (documents(0, -1), "100%"),
        (documents(0, 0) * 3 + documents(-3, -3), "25%"),
    ],
    ids=["trimmed", "counted from 1", "with their ends", "in part"],
)
def test_spans_that_cut_words_are_refused_unless_they_are_meant(data, share):
    with pytest.raises(LongRNNError, match=rf"{share} of the spans .* which covers .*spans.cut.words"):
        read_labelled(data, Reading())
    assert read_labelled(data, Reading.of(spans_cut_words=True)).spans == 2 * len(data)


@pytest.mark.parametrize(
    "data",
    [
        documents(0, 0) * 20 + documents(2, 2),
        documents(2, 2, TEXT.replace(" ", "x")),
        documents(2, 2, "\u4e00\u4e01\u4e02\u4e03\u4e04\u4e05 " * 5),
        [Document("take 20mg now", [Span(5, 7, "DOSE"), Span(7, 9, "UNIT")])] * 10,
    ],
    ids=["a few slips", "no spaces", "Chinese", "numbers with units"],
)
def test_other_spans_inside_words_need_no_flag(data):
    assert read_labelled(data, Reading()).documents == len(data)


def test_spans_that_quote_their_text_may_cut_words(tmp_path):
    record = {"text": "an unkind word", "spans": [{"start": 3, "end": 5, "label": "PREFIX", "text": "un"}]}
    assert read_files(tmp_path, {"a.jsonl": (json.dumps(record) + "\n") * 10}).spans == 10


@pytest.mark.parametrize(
    "files",
    [
        {"a.fa": FASTA, "a.gff3": GFF.replace("CDS\t1\t9", "CDS\t1\t6").replace("12\t20", "15\t20")},
        {"a.fa": FASTA, "a.gff3": GFF.replace("12\t20", "15\t20")},
        {"a.gb": GENBANK.replace("1..9", "1..6").replace("(12..", "(15..")},
        {"a.fa": FASTA, "a.bed": "c1 0 9 a 0 + 0 6 0 1 9, 0,\nc1 14 20 b 0 - 14 20 0 1 6, 0,\n"},
    ],
    ids=["GFF3", "one gene", "GenBank", "BED12"],
)
def test_stop_codons_that_were_left_out_are_taken_from_the_sequence(tmp_path, caplog, files):
    whole = read_files(tmp_path, {"b.fa": FASTA, "b.gff3": GFF})
    assert "stop codon" not in caplog.text
    assert read_files(tmp_path, files).identity() == whole.identity()
    assert "stop codon was taken from the sequence" in caplog.text


def test_a_stop_codon_in_another_frame_is_not_taken(tmp_path):
    raw = read_files(tmp_path, {"a.fa": FASTA, "a.gff3": "c1\t.\tCDS\t2\t6\t.\t+\t0\tID=a\n"})
    assert exons_of(raw).read()["end"].tolist() == [6]


@pytest.mark.parametrize(
    "attributes",
    ['name "g{gene}"; proteinId {gene}; exonNumber {exon}', "proteinId {gene}", 'CDS "g{gene}"', "protein_id=p{gene}"],
)
def test_the_lines_of_a_gene_are_joined_by_the_key_that_names_it(tmp_path, attributes):
    def read(attributes):
        exons = [(1, 1, 4), (1, 7, 11), (2, 13, 15), (2, 18, 20)]
        lines = (f"c1\t.\tCDS\t{a}\t{b}\t.\t+\t.\t{attributes.format(gene=gene, exon=a)}\n" for gene, a, b in exons)
        return exons_of(read_files(tmp_path, {"a.fa": FASTA, "a.gff": "".join(lines)})).read()

    assert read(attributes)["transcript"].tolist() == [0, 0, 1, 1]
    assert read(attributes).tolist() == read("Parent=t{gene}").tolist()
