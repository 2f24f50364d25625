"""Adapting a gene finder to a genome without an annotation."""

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError
from longrnn.config import Reading
from longrnn.data.read import read_inputs
from longrnn.genomes.finder import adaptation
from longrnn.genomes.settings import GeneFinderUse
from longrnn.model import load_model
from tests.genomes import support
from tests.genomes.support import genome, write_genome
from tests.support import weights


@pytest.fixture
def other_species(monkeypatch, tmp_path):
    """Its genes have some of the usual codons, and as many others."""
    monkeypatch.setattr(support, "CODONS", [*support.CODONS, "CCG", "CGT", "GGA", "TCC", "CAT"])
    return write_genome(tmp_path, genome(300, 1))


@pytest.mark.slow
def test_one_command_finds_more_of_a_new_species_genes(run, finder, other_species, cli, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(adaptation, "_ROUNDS_OF_TRAINING", 2)
    monkeypatch.setitem(adaptation._TRAINING, "steps", 20)
    fasta, _ = other_species
    adapted = finder.adapt(fasta, tmp_path / "adapted")
    assert adapted.evaluate(other_species)["gene_f1"] > finder.evaluate(other_species)["gene_f1"] + 0.05
    assert cli("tag", run, fasta, "--adapt").out == cli("tag", tmp_path / "adapted", fasta).out
    assert not caplog.text


def test_with_introns_only_the_first_round_is_generous(finder, other_species, monkeypatch):
    bonuses = []

    def noting_bonus(path, options):
        bonuses.append(GeneFinderUse.within(options.inference).site_bonus)
        return load_model(path, options)

    monkeypatch.setattr(adaptation, "load_model", noting_bonus)
    monkeypatch.setattr(adaptation.Adaptation, "_trained", lambda self, *_: self.path)
    finder.adapt(other_species[0])
    assert bonuses == [1.5, 0.5, 0.5, 0.5]


def test_too_little_sequence_leaves_the_model_as_it_is_and_says_so(run, finder, tmp_path, caplog):
    files = write_genome(tmp_path, genome(5, 1))
    assert longrnn.load(run, adapt=True).evaluate(files)["levels"] == finder.evaluate(files)["levels"]
    assert "was not adapted, since it finds 5 genes" in caplog.text


def test_what_cannot_adapt_is_refused(run, finder):
    with pytest.raises(LongRNNError, match=r"model\.adapt\(genome\)"):
        longrnn.load(run, adapt=True).tag("ACGT")
    with pytest.raises(LongRNNError, match="exists already"):
        finder.adapt("genome.fa", run)


def test_a_large_genome_is_sampled_evenly(monkeypatch):
    monkeypatch.setattr(adaptation, "_MOST_BASES", 40)
    monkeypatch.setattr(adaptation, "_LONGEST_PIECE", 10)
    raw = read_inputs([Document(letter * 50) for letter in "ACGT"], Reading())
    assert list(adaptation._pieces(raw)) == [letter * 10 for letter in "ACGT"]


def test_a_run_from_another_model_moves_its_table_as_far_as_there_are_genes(run, other_species, tmp_path):
    def table(folder):
        return weights(folder)["counted"]

    settings = {"steps": 1, "valid_fraction": 0, "quiet": True, **support.SMALL}
    longrnn.train(other_species, tmp_path / "afresh", **settings)
    longrnn.train(other_species, tmp_path / "tuned", init_from=run, **settings)
    old, new, tuned = table(run), table(tmp_path / "afresh"), table(tmp_path / "tuned")
    share = np.dot(tuned - old, new - old) / np.dot(new - old, new - old)
    assert share == pytest.approx(0.45, abs=0.03), "about 41,000 coding bases, against the 50,000 of equal weight"
