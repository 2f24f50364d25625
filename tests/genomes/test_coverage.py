"""Coverage from bedGraph and bigWig, beside sequences."""

import numpy as np
import pyBigWig
import pytest

import longrnn
from longrnn import LongRNNError
from longrnn.config import Reading
from longrnn.data.read import read_inputs
from longrnn.genomes.codes import reverse_complement
from longrnn.genomes.features import with_reverse_complements
from longrnn.genomes.formats import coverage
from tests.genomes.support import SMALL, genome, write_genome
from tests.support import write_files

FASTA = ">one\nACGTACGTAC\n>two\nACGT\n>three\nAC\n"
TRACK = "track type=bedGraph\r\ntwo\t1\t2\t7\r\n\r\none 1 3 2.5\r\none\t3\t4\t1\r\none\t6\t1e+01\t-4\r\n"
DEPTHS = [0, 2.5, 2.5, 1, 0, 0, -4, -4, -4, -4, 0, 7, 0, 0, 0, 0]


def read(folder, track, *others):
    write_files(folder, {"a.fa": FASTA, "a.bedGraph": track})
    return read_inputs(folder / "a.fa", Reading(features=[folder / "a.bedGraph", *others]))


def test_both_formats_give_a_column_each_in_chunks_of_any_size(tmp_path, monkeypatch):
    monkeypatch.setattr(coverage, "CHUNK", 4)
    with pyBigWig.open(str(tmp_path / "a.bw"), "w") as file:
        file.addHeader([("one", 10), ("two", 3)])
        file.addEntries(["one"] * 3, [1, 3, 6], ends=[3, 4, 10], values=[2.5, 1.0, -4.0])
        file.addEntries(["two"], [1], ends=[2], values=[7.0])
    raw = read(tmp_path, TRACK, tmp_path / "a.bw")
    np.testing.assert_allclose(np.sinh(raw.side.rows.read()).T, [DEPTHS] * 2, atol=1e-5)
    raw.labels = ["CDS+"]
    np.testing.assert_allclose(
        np.sinh(with_reverse_complements(raw).side.rows.read()[:, 0]), DEPTHS + DEPTHS[::-1], atol=1e-5
    )


@pytest.mark.parametrize(
    ("track", "message"),
    [
        ("chr1 0 5 1\n", "has none of the sequences, such as 'one'"),
        ("one 0 11 1\n", "goes up to 11 on 'one', which has 10 bases"),
        ("one 0 5 1\none 4 6 1\n", "line 2: .* overlaps"),
        ("one 0 5 1\ntwo 0 1 1\none 6 7 1\n", "line 3: .* out of order"),
        ("one 0 5\n", "line 1: .* is not bedGraph"),
    ],
)
def test_coverage_that_does_not_fit_is_refused(track, message, tmp_path):
    with pytest.raises(LongRNNError, match=message):
        read(tmp_path, track)


@pytest.mark.slow
def test_a_gene_finder_reads_it_on_both_strands(tmp_path):
    document = genome(30)
    files = write_genome(tmp_path, document)
    track = tmp_path / "rna.bg"
    track.write_text(
        "".join(f"chr {span.start} {span.end} 9\n" for span in sorted(document.spans, key=lambda s: s.start))
    )
    model = longrnn.train(files, tmp_path / "run", features=track, steps=100, quiet=True, **SMALL)
    assert model.task == "genes" and model.evaluate(files, features=track)["exon_f1"] > 0.9
    depths = np.random.default_rng(0).random(300)
    forward = longrnn.Document(document.content[:300], features=depths)
    reverse = longrnn.Document(reverse_complement(forward.content), features=depths[::-1])
    plus, minus = np.split(model.probabilities(forward), 2, axis=1)
    np.testing.assert_allclose(model.probabilities(reverse), np.c_[minus, plus][::-1], atol=1e-4)
