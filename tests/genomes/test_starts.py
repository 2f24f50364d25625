"""The counted signals of start codons, and adapting a finder of genes without introns by counting."""

import numpy as np
import pytest

import longrnn
from longrnn import Document, Span
from longrnn.genomes.finder import targets
from longrnn.genomes.finder.encoder import Bases
from longrnn.genomes.finder.front import HALO
from longrnn.genomes.finder.starts import TRUST, StartSignals, counted_starts
from tests.genomes.support import CODONS, SMALL, letters, write_genome
from tests.genomes.test_genes import FRAMES, raw_of


def bacterium(genes, motif, seed=0):
    """The motif ends 6 to 8 bases before each start. Half of the genes have another ATG in frame, 30 bases before."""
    rng = np.random.default_rng(seed)
    text = ""
    spans = []
    for number in range(1, genes + 1):
        spacer = rng.integers(6, 9)
        leader = letters(rng, 27 - len(motif) - spacer, "ACG") + motif + letters(rng, spacer, "ACG")
        text += letters(rng, rng.integers(30, 60)) + "TAA" + rng.choice(["ATG", "CCC"]) + leader
        codons = [*rng.choice(CODONS, 9), rng.choice(["ATG", "GCC"]), *rng.choice(CODONS, rng.integers(40, 80))]
        coding = "ATG" + "".join(codons) + "TAA"
        spans.append(Span(len(text), len(text) + len(coding), "CDS+", gene=number))
        text += coding
    return Document(text + letters(rng, 50), spans, id="chr")


def number_of(word):
    return int(word.translate(str.maketrans("ACGT", "0123")), 4)


def tables_of(document):
    return counted_starts(targets.encode_labelled(raw_of(document), Bases(), FRAMES)[0], FRAMES)


def test_a_motif_and_its_distance_are_found():
    tables = tables_of(bacterium(200, "TCTC"))
    assert tables.words[number_of("TCTC")] > 10 and tables.words[number_of("GGAG")] < 1
    assert tables.places[8:11].sum() > 0.8, "20 bases, less the motif's 4 and the 6 to 8 after it"


def test_without_a_gene_no_signal_counts():
    tables = tables_of(Document("ACG", []))
    assert tables.bases == pytest.approx(0) and tables.words == pytest.approx(1) and not tables.places.any()


def test_the_network_scores_a_position_as_the_tables_say():
    tables = tables_of(bacterium(50, "GGAG"))
    signals = StartSignals()
    for name, table in tables._asdict().items():
        getattr(signals, name)[...] = table.astype(np.float32)
    text = letters(np.random.default_rng(1), 10) + "GGAGN" + letters(np.random.default_rng(2), 2 * HALO - 6)
    found = signals(np.array([[["NACGT".index(letter) for letter in text]]]))[0, 0]

    def plainly(at):
        of_places = tables.bases.reshape(-1, 4)
        bases = {
            offset: of_places[offset + 20, "ACGT".index(text[at + offset])]
            for offset in range(-20, HALO + 1)
            if text[at + offset] != "N"
        }
        words = (text[first : first + 4] for first in range(at - 20, at - 6))
        odds = [1 if "N" in word else tables.words[number_of(word)] for word in words]
        around = sum(value for offset, value in bases.items() if offset not in (0, 1, 2))
        return np.dot(TRUST, (around, bases[0], np.log(1 - tables.places.sum() + np.dot(tables.places, odds))))

    assert np.asarray(found) == pytest.approx([plainly(HALO + position) for position in range(9)], abs=1e-4)


@pytest.mark.slow
def test_adapting_learns_another_species_motif(tmp_path, cli):
    known = write_genome(tmp_path / "known", bacterium(300, "GGAG"))
    model = longrnn.train(known, tmp_path / "run", steps=100, valid_fraction=0, quiet=True, **SMALL)
    new = write_genome(tmp_path / "new", bacterium(600, "TCTC", 1))
    adapted = model.adapt(new[0], tmp_path / "adapted")
    before, after = (each.evaluate(new)["gene_f1"] for each in (model, adapted))
    assert 1 - after < (1 - before) / 3
    assert cli("tag", tmp_path / "run", new[0], "--adapt").out == cli("tag", tmp_path / "adapted", new[0]).out
