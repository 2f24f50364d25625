"""Gene models in each format that holds them."""

import re

import numpy as np
import pytest

from longrnn.config import Reading
from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.data.read import read_labelled
from longrnn.files import output
from longrnn.files.parts import OPEN_3, OPEN_5, FoundBatch, OutputInfo, Tagged
from longrnn.genomes.pictures import page as gene_page
from tests.genomes.support import transcripts
from tests.report.test_pages import HOSTILE, Page
from tests.support import write_files

LABELS = ["CDS+", "CDS-"]


def gene(strand, partial, *exons, phase=0):
    """A transcript as `transcripts` gives it, from its exons from left to right."""
    framed = []
    for start, end in exons[::strand]:
        framed.append((start, end, phase))
        phase = (phase - (end - start)) % 3
    return strand, partial, framed


def tagged(id, text, genes):
    rows = [
        (start, end, strand < 0, phase, 0.9, number, partial)
        for number, (strand, partial, exons) in enumerate(genes, 1)
        for start, end, phase in sorted(exons)
    ]
    rows = np.array(rows, SCORED_SPAN)
    batches = [FoundBatch(rows[at : at + 3], 0, LABELS) for at in range(0, len(rows), 3)]
    return Tagged(id, len(text), lambda start, stop: iter([text[start:stop]]), batches, list)


def written(folder, format, *documents, code=1):
    scheme = {"genetic_code": code}
    info = OutputInfo(LABELS, None, scheme, "genes", [], None, "", "", ["fasta"], len(documents), 0, [], [])
    writers = output.able_writers(("genes", "spans") if code else ("intervals",), "text")
    output.write(folder / f"out.{format}", writers[format], documents, info)
    return (folder / f"out.{format}").read_text()


def random_genes(rng, count):
    """Genes that overlap, with exons so short that introns split their start and stop codons."""
    genes = []
    for start in np.sort(rng.integers(0, 800, count)).tolist():
        edges = start + np.cumsum(rng.choice([1, 2, 3, 20], 2 * rng.integers(1, 5)))
        exons = (edges - edges[0] + start).reshape(-1, 2)
        partial = int(rng.choice([0, 0, OPEN_5, OPEN_3, OPEN_5 | OPEN_3]))
        phase = int(rng.integers(3)) if partial & OPEN_5 else 0
        length = np.diff(exons).sum()
        if not partial & OPEN_3:
            exons[-1, 1] += (phase - length) % 3 + 3 * (length < 6 and not partial)
        genes.append(gene(int(rng.choice([1, -1])), partial, *exons.tolist(), phase=phase))
    return genes


@pytest.mark.parametrize("format", ["gff3", "gtf", "bed", "jsonl"])
@pytest.mark.parametrize("count", [1, 60])
def test_what_is_written_is_read_back_as_the_same_transcripts(tmp_path, format, count):
    rng = np.random.default_rng(count)
    for _ in range(8 if count == 1 else 1):
        documents = {"a;b=%41,\"'": random_genes(rng, count), "empty": [], "x#1|y": random_genes(rng, count)}
        text = "ACA" * 400
        written(tmp_path, format, *(tagged(id, text, genes) for id, genes in documents.items()))
        fasta = write_files(tmp_path, {"a.fa": "".join(f">{id}\n{text}\n" for id in documents)})
        files = [*fasta * (format != "jsonl"), tmp_path / f"out.{format}"]
        expected = [
            (strand, partial, [(start + n * len(text), end + n * len(text), phase) for start, end, phase in exons])
            for n, genes in enumerate(documents.values())
            for strand, partial, exons in genes
        ]
        reading = Reading.of(gff_type="CDS", overlaps="trim", unannotated_as_negative=format in ("gtf", "bed"))
        assert sorted(transcripts(read_labelled(files, reading))) == sorted(expected)


def test_gff3_has_a_gene_an_mrna_and_a_cds_with_ncbis_marks(tmp_path):
    text = written(tmp_path, "gff3", tagged("c", "A" * 30, [gene(-1, OPEN_5, (2, 6), (20, 30), phase=2)]), code=11)
    assert text.replace("\t", " ").splitlines()[2:] == [
        "c longrnn gene 3 30 0.900 - . ID=c_g1;partial=true;end_range=30,.",
        "c longrnn mRNA 3 30 0.900 - . ID=c_g1.t1;Parent=c_g1;partial=true;end_range=30,.",
        "c longrnn CDS 3 6 0.900 - 1 ID=c_g1.t1.cds;Parent=c_g1.t1;transl_table=11;partial=true",
        "c longrnn CDS 21 30 0.900 - 2 ID=c_g1.t1.cds;Parent=c_g1.t1;transl_table=11;partial=true;end_range=30,.",
    ]


def test_gtf_leaves_the_stop_out_of_the_cds_and_splits_codons_at_introns(tmp_path):
    text = written(tmp_path, "gtf", tagged("c", "A" * 40, [gene(-1, 0, (0, 2), (10, 16), (30, 31))]))
    lines = [line.split("\t") for line in text.splitlines()]
    assert {line[8] for line in lines} == {'gene_id "c_g1"; transcript_id "c_g1.t1";'}
    assert [" ".join([*line[2:5], line[7]]) for line in lines] == [
        *("transcript 1 31 .", "exon 1 2 .", "exon 11 16 .", "exon 31 31 .", "CDS 12 16 2", "CDS 31 31 0"),
        *("start_codon 15 16 2", "start_codon 31 31 0", "stop_codon 1 2 2", "stop_codon 11 11 0"),
    ]


def test_bed12_is_read_back_even_by_a_model_that_was_trained_on_names(tmp_path):
    genes = [gene(1, OPEN_5, (2, 6), (20, 30), phase=2)]
    text = written(tmp_path, "bed", tagged("c", "A" * 30, genes))
    assert " ".join(text.split("\t")) == "c 2 30 c_g1.t1;partial=5';phase=2 900 + 2 30 0 2 4,10, 0,18,\n"
    files = [*write_files(tmp_path, {"a.fa": ">c\n" + "A" * 30}), tmp_path / "out.bed"]
    assert transcripts(read_labelled(files, Reading.of(gff_type="CDS", bed_names=True))) == genes


@pytest.mark.parametrize(
    ("bases", "model", "code", "protein"),
    [
        ("gugAAccccAUAA", gene(1, 0, (0, 5), (9, 13)), 11, "MK"),
        ("TTATCACAT", gene(-1, 0, (0, 9)), 4, "MW"),
        ("CGTGNNNTAG", gene(1, OPEN_5, (0, 10), phase=1), 11, "VX"),
        ("ATG" + "AAA" * 60 + "TA", gene(1, OPEN_3, (0, 185)), 1, "M" + "K" * 59 + "\nK"),
    ],
)
def test_proteins_begin_with_m_where_they_begin_and_have_no_stop(tmp_path, bases, model, code, protein):
    header, _, rest = written(tmp_path, "faa", tagged("c", bases, [model]), code=code).partition("\n")
    partial = {0: "", OPEN_5: " partial=5'", OPEN_3: " partial=3'"}[model[1]]
    assert header == f">c_g1.t1 c:1-{len(bases)}({'+' if model[0] > 0 else '-'}) score=0.900{partial}"
    assert rest == protein + "\n"


def test_spans_that_are_no_gene_models_are_written_one_by_one(tmp_path):
    document = tagged("c", "A" * 9, [gene(1, 0, (0, 9))])
    assert written(tmp_path, "gff3", document, code=None).endswith("c\tlongrnn\tCDS\t1\t9\t0.900\t+\t0\tID=longrnn_1\n")
    assert written(tmp_path, "bed", document, code=None) == "c\t0\t9\tCDS\t900\t+\n"


def test_the_page_draws_every_gene_in_parts_and_shows_no_letters(tmp_path):
    genes = [gene(-1, OPEN_3 * (at == 0), (at, at + 90), (at + 200, at + 290)) for at in range(0, 600_000, 1000)]
    genome = tagged(HOSTILE, "", genes)._replace(length=600_000)
    source = written(tmp_path, "html", genome, tagged("empty", "", []))
    page = Page(source)
    assert page.tags.count("g") == len(genes) and "img" not in page.tags
    assert f"{HOSTILE}: 600 genes in 600,000 bases" in page.all and "empty: 0 genes" in source
    assert "1-290, reverse, exons: 2, without its 3' end" in page.all and source.count('class="open"') == 1
    assert max(part.count("<svg") for part in source.split("<script")) == gene_page.ROWS_IN_A_PART
    assert len(source) < 400 * len(genes) and not re.search('src="|href=|url\\(', source)
