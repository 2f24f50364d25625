"""Incomplete, damaged or ambiguous annotations give the right genes or are refused, by command and in Python."""

import json

import pytest

from longrnn import Document, LongRNNError
from longrnn.config import Reading
from longrnn.data.read import read_labelled
from tests.genomes.support import (
    bed12,
    fasta,
    genbank,
    genome,
    gff,
    transcripts,
    without_stops,
    write_genome,
    write_lines,
)

WHOLE = genome(12, 7, id="c1")
SHORT = without_stops(WHOLE)
BARE = Document(genome(3, 8).content, id="c2")
HASH = genome(3, 8, id="#2")
SEQUENCE = {"a.fa": fasta([WHOLE])}
BOTH = {"a.fa": fasta([WHOLE, BARE])}
REPAIRED = "stop codon was taken from the sequence: 12"
LEFT_OUT = "without any annotation left out: 1"

SAME_GENES = {
    "GFF3 without stops": (SEQUENCE | {"a.gff3": gff([SHORT])}, REPAIRED),
    "GenBank without stops": ({"a.gb": genbank([SHORT])}, REPAIRED),
    "BED12 without stops": (SEQUENCE | {"a.bed": bed12([SHORT])}, REPAIRED),
    "JGI's GFF2": (SEQUENCE | {"a.gff": gff([WHOLE], 'name "g{name}"; proteinId {name}; exonNumber 1')}, ""),
    "WormBase's GFF2": (SEQUENCE | {"a.gff": gff([WHOLE], 'CDS "{name}"')}, ""),
    "phases from 1": (SEQUENCE | {"a.gff3": [line.replace(".\tParent", "1\tParent") for line in gff([WHOLE])]}, ""),
    "a contig that GFF3 lacks": (BOTH | {"a.gff3": gff([WHOLE])}, LEFT_OUT),
    "a contig that BED lacks": (BOTH | {"a.bed": bed12([WHOLE])}, LEFT_OUT),
    "a record with only its source": ({"a.gb": genbank([WHOLE, BARE])}, LEFT_OUT),
}
REFUSED = {
    "# in BED": (
        {"a.fa": fasta([WHOLE, HASH]), "a.bed": ["#chrom\tstart\tend", *bed12([WHOLE, HASH])]},
        "the id '#2' begins with #",
    ),
    "# in GFF3": ({"a.fa": fasta([WHOLE, HASH]), "a.gff3": gff([WHOLE, HASH])}, "the id '#2' begins with #"),
    "labels or bases": ({"a.fa": [">a", WHOLE.content[:40], "N" * 20 + "C" * 20]}, "may be labels"),
    "a CDS without a strand": (
        SEQUENCE | {"a.gff3": [*gff([WHOLE]), "c1\tx\tCDS\t1\t9\t.\t.\t0\tID=a"]},
        "some CDS have no strand",
    ),
}


@pytest.fixture(scope="module")
def clean(finder, tmp_path_factory):
    files = write_genome(tmp_path_factory.mktemp("clean"), WHOLE)
    return transcripts(read_labelled(files, Reading())), finder.evaluate(files)["levels"]


@pytest.mark.parametrize(("files", "note"), SAME_GENES.values(), ids=SAME_GENES)
def test_they_give_the_genes_and_the_scores_of_the_clean_file(run, clean, cli, tmp_path, caplog, files, note):
    paths = write_lines(tmp_path, files)
    assert transcripts(read_labelled(paths, Reading())) == clean[0]
    assert note in caplog.text and bool(note) == bool(caplog.text)
    scores = json.loads(cli("eval", run, *paths, "--json").out)
    assert scores["levels"] == clean[1] and scores["levels"]["gene"]["gold"] == 12
    assert (scores["documents"], scores["unlabelled_documents"]) == (1, note == LEFT_OUT)


@pytest.mark.parametrize(("files", "message"), REFUSED.values(), ids=REFUSED)
def test_what_could_be_read_in_two_ways_is_refused(run, finder, cli, tmp_path, files, message):
    paths = write_lines(tmp_path, files)
    with pytest.raises(LongRNNError, match=message):
        finder.evaluate(paths)
    result = cli("plan", *paths, "--task", "genes")
    assert result.status == 2 and message in " ".join(result.err.split())
