"""The gene finder, from annotated genomes to valid gene models."""

import json

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError, Span
from longrnn.config import Reading
from longrnn.data.labels.scheme import LACKING
from longrnn.data.read import read_inputs, read_labelled
from longrnn.fitting import Job
from longrnn.genomes.codes import reverse_complement
from longrnn.genomes.finder import scores, strands, targets, task
from longrnn.genomes.finder.calibration import Calibration
from longrnn.genomes.finder.decoder import GeneDecoder
from longrnn.genomes.finder.encoder import Bases
from longrnn.genomes.finder.transcripts import transcripts_of
from longrnn.runtime.engine import Group
from longrnn.system.column import Column
from tests.genomes.support import SMALL, genes_of, genome, is_valid, letters, scheme_of, write_genome
from tests.searches import search_in_chunks
from tests.support import weights

SPLICED = scheme_of(True, 2)
FRAMES = scheme_of(False, 4, ("ATG", "GTG"), 11)


def group_of(corpus, rows):
    column = Column(np.float32, rows.shape[1:])
    column.append(rows)
    return Group(0, np.diff(corpus.offsets.read()), column, None, column)


def raw_of(*documents):
    return read_labelled(documents, Reading(), "genes")


def perfect(corpus, scheme):
    rows = np.full((corpus.positions, len(scheme.classes)), -9.0)
    np.put_along_axis(rows, corpus.targets.read().clip(0).astype(int), 0, 1)
    return group_of(corpus, rows)


@pytest.mark.parametrize("scheme", [SPLICED, FRAMES.under(4), SPLICED.under(2)], ids=["spliced", "frames", "code 2"])
def test_any_scores_give_valid_genes_in_any_chunks(scheme, monkeypatch):
    rng = np.random.default_rng(0)
    texts = [letters(rng, 3000), "", letters(rng, 400) + "N" * 20 + letters(rng, 300, "ACGTN"), "AT", letters(rng, 90)]
    corpus = targets.encode(read_inputs(map(Document, texts), Reading()), Bases(), scheme)
    rows = rng.normal(size=(corpus.positions, len(scheme.classes))) + 3 * scheme.among("start", "donor2", "donor3")
    group = group_of(corpus, rows + 0.3 * (scheme.places >= 0) - 6)
    exons = GeneDecoder(scheme).exons(group, corpus)
    both = "".join(text + reverse_complement(text) for text in texts)
    complete = [gene.exons for gene in transcripts_of(exons, "group", "group") if not gene.partial]
    assert len(complete) > 10 and (max(map(len, complete)) > 1) == scheme.spliced
    assert all(is_valid(both, gene, scheme.genetic_code) for gene in complete)
    documents = corpus.offsets.read().searchsorted([[gene[0][0], gene[-1][1] - 1] for gene in complete], "right")
    assert (documents[:, 0] == documents[:, 1]).all()
    search_in_chunks(monkeypatch, 700, None)
    again = GeneDecoder(scheme).exons(group, corpus)
    np.testing.assert_allclose(again["score"], exons["score"], atol=1e-5)
    again["score"] = exons["score"]
    assert again.tolist() == exons.tolist()


@pytest.mark.parametrize(("codon", "is_found"), [("TAC", True), ("TAA", False)])
def test_a_stop_codon_cannot_hide_across_an_intron(codon, is_found):
    def corpus_with(codon):
        text = f"CCATGGCC{codon[:2]}GTAAAAAAAAAAAG{codon[2]}GCCTAACC"
        return targets.encode_labelled(raw_of(Document(text, spans)), Bases(), SPLICED)

    spans = [Span(2, 10, "CDS+", gene=1), Span(24, 31, "CDS+", gene=1)]
    corpus, untaught = corpus_with(codon)
    found = GeneDecoder(SPLICED).exons(perfect(corpus_with("TAC")[0], SPLICED), corpus)
    assert (found[["start", "end"]].tolist() == [(2, 10), (24, 31)]) == is_found
    assert untaught == ({} if is_found else {"with a stop codon inside": 1})
    assert (corpus.targets.read(2, 31) == LACKING).all() != is_found


def test_strands_and_their_kinds_do_not_depend_on_the_chunks(monkeypatch):
    rng = np.random.default_rng(0)
    texts = [letters(rng, length, "ACGTTAGN") for length in (40, 0, 1, 2, 33, 5)]
    raw = read_inputs(map(Document, texts), Reading())
    alone = [targets.encode(read_inputs(Document(text), Reading()), Bases(), FRAMES).spacing.read() for text in texts]
    monkeypatch.setattr(strands, "CHUNK", 7)
    corpus = targets.encode(raw, Bases(), FRAMES)
    assert "".join("NACGT"[id] for id in corpus.inputs.read()[:, 0]) == "".join(
        text + reverse_complement(text) for text in texts
    )
    assert corpus.spacing.read().tolist() == np.concatenate(alone).tolist()


@pytest.mark.parametrize("scheme", [SPLICED, FRAMES], ids=["spliced", "frames"])
def test_the_gold_classes_decode_to_the_gold_genes(scheme):
    raw = raw_of(genome(20, 0, scheme.spliced), Document("ACGT", []), genome(5, 1, scheme.spliced))
    corpus, untaught = targets.encode_labelled(raw, Bases(), scheme)
    result = scores.scores_of(
        [scores.tally([perfect(corpus, scheme)], corpus, GeneDecoder(scheme))], corpus, Calibration()
    )
    assert not untaught and result["levels"]["gene"]["gold"] == 25 and result["positions"] == raw.positions
    assert [result[f"{name}_f1"] for name in scores.LEVELS] == [1, 1, 1] and result["accuracy"] == 1


def test_genes_in_other_frames_overlap_and_scores_count_what_is_missed():
    text = "CCATGGCCGCCAAATGAGCCGCCGCTAACCC"
    first, second = Span(2, 17, "CDS+", gene=1), Span(13, 28, "CDS+", gene=2)
    both, only_first = (
        targets.encode_labelled(raw_of(Document(text, spans)), Bases(), FRAMES)[0]
        for spans in ([first, second], [first])
    )
    decoder = GeneDecoder(FRAMES)
    assert decoder.exons(perfect(both, FRAMES), both)[["start", "end"]].tolist() == [(2, 17), (13, 28)]
    tally = scores.tally([perfect(only_first, FRAMES)], both, decoder)
    levels = scores.scores_of([tally], both, Calibration())["levels"]
    assert [[each[key] for key in ("right", "predicted", "gold")] for each in levels.values()] == [
        [15, 15, 26],
        [1, 1, 2],
        [1, 1, 2],
    ]
    assert [gene["exons"] for gene in tally["loci"][0]["predicted"]] == [[[2, 17]]]


@pytest.mark.parametrize("strand", ["+", "-"])
def test_two_genes_that_were_predicted_as_one_are_drawn_together_and_once(strand):
    text = "CC" + "ATGGCCGTAAGCTAA" + "CCCC" + "ATGAAGGCCGCCGCCTAA" + "CC"

    def corpus_with(*exons):
        if strand == "-":
            exons = [(len(text) - end, len(text) - start, gene) for start, end, gene in exons]
        spans = [Span(start, end, "CDS" + strand, gene=gene) for start, end, gene in sorted(exons)]
        document = Document(text if strand == "+" else reverse_complement(text), spans)
        return targets.encode_labelled(raw_of(document), Bases(), SPLICED)[0]

    gold = corpus_with((2, 17, 1), (21, 39, 2))
    fused = corpus_with((2, 8, 1), (27, 39, 1))
    (locus,) = scores.tally([perfect(fused, SPLICED)], gold, GeneDecoder(SPLICED))["loci"]
    assert (locus["start"], locus["end"]) == (2, 39)
    assert [len(gene["exons"]) for gene in locus["gold"]] == [1, 1]
    assert [len(gene["exons"]) for gene in locus["predicted"]] == [2]


def settled(data, **given):
    job = Job(given)
    return job, job.prepare(job.read(data, None, {}))


def test_the_data_chooses_the_task_the_introns_and_the_code(tmp_path, caplog):
    for spliced, code in ((True, 1), (False, 11)):
        job, data = settled(write_genome(tmp_path, genome(30, 0, spliced)))
        assert (job.config.data.task, data.scheme.spliced, job.config.flat()["genetic_code"]) == (
            "genes",
            spliced,
            code,
        )
    text = ("CC" + "ATG" + "GCCTGA" * 10 + "TAA") * 20
    spans = [Span(at + 2, at + 68, "CDS+", gene=at) for at in range(0, len(text), 68)]
    files = write_genome(tmp_path, Document(text, spans, id="c"))
    assert settled(files)[0].config.flat()["genetic_code"] == 4
    with pytest.raises(LongRNNError, match="No transcript is a complete and valid gene under genetic_code=11"):
        settled(files, genetic_code=11)
    with pytest.raises(LongRNNError, match="no table of NCBI's"):
        settled(files, genetic_code=7)
    for given in ({"task": "tag"}, {"ngrams": 2}, {"crf": False}, {"overlaps": "trim"}):
        assert settled(files, **given)[0].config.data.task == "tag"
    original = genome(30)
    shifted = Document("A" + original.content, original.spans, id="chr")
    assert settled(write_genome(tmp_path, shifted))[0].config.data.task == "tag"
    assert "of the transcripts are valid genes" in caplog.text


def test_many_exons_get_a_larger_network(tmp_path, monkeypatch):
    monkeypatch.setattr(task, "_MANY_EXONS", 40)
    jobs = [settled(write_genome(tmp_path, genome(genes)))[0] for genes in (10, 40)]
    assert [(job.config.model.layers, job.config.model.hidden_size) for job in jobs] == [(1, 48), (2, 64)]


@pytest.mark.parametrize(
    ("genes", "given", "time_scale"),
    [
        ([60], {}, 2700),
        ([60, 2, 2, 2], {}, 2700),
        ([60], {"bptt": "full"}, 2700),
        ([60], {"batch_tokens": 90_000}, 2700),
        ([3] * 10, {}, None),
        ([60], {"bptt": 900}, None),
        ([60], {"piece_length": 2700}, None),
        ([60], {"lookahead": 0}, None),
        ([60], {"forget_bias": 3}, None),
    ],
)
def test_introns_get_a_long_memory_only_if_training_runs_through_long_stretches(tmp_path, genes, given, time_scale):
    sequences = [genome(count, seed, id=f"s{seed}") for seed, count in enumerate(genes)]
    config = settled(write_genome(tmp_path, *sequences), **given)[0].config
    assert (config.model.time_scale, config.optimiser.lr) == (time_scale, 0.004)


def test_genes_without_introns_get_a_short_memory(tmp_path):
    config = settled(write_genome(tmp_path, genome(60, 0, False)))[0].config
    assert (config.model.time_scale, config.optimiser.lr) == (None, 0.01)


def test_it_finds_whole_genes_and_eval_reads_what_tag_writes(run, finder, tmp_path, cli):
    fasta, gff = write_genome(tmp_path, genome(20, 1, id="a"), genome(9, 2, id="b"))
    result = json.loads(cli("eval", run, fasta, gff, "--json").out)
    assert finder.task == "genes" and result["gene_f1"] > 0.8 and result["base_f1"] > 0.95
    for shown in (cli("eval", run, fasta, gff).out, (run / "report.html").read_text()):
        assert "donor sites" in shown and "introns under 100" in shown and "mean score" in shown
    assert "<svg" in shown
    for suffix in ("gff3", "gtf", "bed"):
        assert cli("tag", run, fasta, "--out", out := tmp_path / f"out.{suffix}").status == 0
        assert finder.evaluate([fasta, out])["gene_f1"] == 1
    types = {line.split("\t")[2] for line in (tmp_path / "out.gff3").read_text().splitlines() if "\t" in line}
    proteins = cli("tag", run, fasta, "--to", "faa").out
    assert types == {"gene", "mRNA", "CDS"} and proteins.count(">") == result["levels"]["gene"]["predicted"]
    assert "*" not in proteins and "<svg" in cli("tag", run, fasta, "--to", "html").out


def test_the_reverse_complement_has_the_mirrored_genes_and_probabilities(finder):
    text = genome(12, 3).content
    other = reverse_complement(text).lower()
    opposite = {"CDS+": "CDS-", "CDS-": "CDS+"}
    mirrored = {Span(len(text) - s.end, len(text) - s.start, opposite[s.label]) for s in finder.tag(other)}
    assert set(finder.tag(text)) == mirrored and len(mirrored) > 12
    probabilities = finder.probabilities(text)
    assert probabilities.shape == (len(text), 30) and finder.classes[16] == "start-"
    np.testing.assert_allclose(probabilities.reshape(-1, 2, 15).sum(2), 1, atol=1e-4)
    np.testing.assert_allclose(np.roll(finder.probabilities(other)[::-1], 15, 1), probabilities, atol=1e-4)
    np.testing.assert_allclose(finder.probabilities(text, window=90, sequential=True), probabilities, atol=1e-4)
    assert finder.hidden_states(text).shape == (len(text), 2 * 2 * 8)


def test_a_gene_that_runs_off_a_contig_is_marked(finder, tmp_path):
    document = genome(6, 4)
    exon = max(document.spans, key=lambda span: span.end - span.start)
    (tmp_path / "a.fa").write_text(f">a\n{document.content[: exon.end - 20]}\n")
    finder.tag_files(tmp_path / "a.fa", tmp_path / "a.jsonl")
    last = json.loads((tmp_path / "a.jsonl").read_text())["spans"][-1]
    assert (last["end"], last["partial"]) == (exon.end - 20, "3'" if exon.label == "CDS+" else "5'")


def test_a_long_gap_an_empty_record_and_many_short_contigs(finder, tmp_path, caplog):
    rng, text = np.random.default_rng(0), genome(4, 5).content
    records = [text + "N" * 10_000 + text, "", *(letters(rng, 30) for _ in range(200)), text]
    (tmp_path / "a.fa").write_text("".join(f">c{n}\n{record}\n" for n, record in enumerate(records)))
    finder.tag_files(tmp_path / "a.fa", tmp_path / "a.jsonl")
    found = [json.loads(line) for line in (tmp_path / "a.jsonl").read_text().splitlines()]
    assert [each["text"] for each in found] == records and not found[1]["spans"] and not caplog.text
    assert [Span(s["start"], s["end"], s["label"]) for s in found[-1]["spans"]] == finder.tag(text)
    assert not any("N" in records[0][s["start"] : s["end"]] for s in found[0]["spans"])
    assert {s["start"] > 10_000 for s in found[0]["spans"]} == {False, True}


def test_another_code_holds_in_tagging(run):
    text = genome(30, 6).content
    usual, other = (genes_of(longrnn.load(run, genetic_code=code).tag(text)) for code in (1, 4))

    def faults(genes):
        inner = [gene for gene in genes if gene[0].label == "CDS+"][1:-1]  # the outer ones may be partial
        return sum(not is_valid(text, [(s.start, s.end) for s in gene], 4) for gene in inner)

    assert faults(other) == 0 < faults(usual)


def test_a_run_starts_another_which_resumes_to_the_same_bits(run, tmp_path):
    data = run.parent / "a.gb"
    for name, steps in (("resumed", 2), ("resumed", 4), ("unbroken", 4)):
        tuned = longrnn.train(data, tmp_path / name, init_from=run, steps=steps, eval_every=2, quiet=True, **SMALL)
    resumed = weights(tmp_path / "resumed")
    assert all((array == resumed[name]).all() for name, array in weights(tmp_path / "unbroken").items())
    assert tuned.task == "genes" and tuned.scores["base_f1"] > 0.9


@pytest.mark.slow
def test_soft_masking_is_an_input_on_request_and_a_mismatch_is_warned_of(tmp_path, caplog):
    document = genome(20)
    masked = document.content[:3000].lower() + document.content[3000:]
    files = write_genome(tmp_path, Document(masked, document.spans, id="chr"))
    model = longrnn.train(files, tmp_path / "run", keep_case=True, steps=1, valid_fraction=0, quiet=True, **SMALL)
    states = model.hidden_states(masked)
    assert "soft-masked" not in caplog.text
    assert np.abs(model.hidden_states(masked.upper()) - states).max() > 1e-3
    assert "0.0% of the bases are soft-masked" in caplog.text
