"""Each kind of data, from its files through train and tag to eval."""

import csv
import gzip
import io
import json

import numpy as np
import pytest
from udtools import udeval

import longrnn
from longrnn import Document, Span
from tests.files.samples import word
from tests.support import TINY, flags, write_files

SMALL = flags(TINY | {"lr": 0.03, "steps": 150, "batch_size": 8, "valid_fraction": 0, "dropout": 0, "ngrams": 1})


def succeed(result):
    assert result.status == 0, result.err
    return result


def test_a_treebank_teaches_tokens_that_the_official_scorer_accepts(cli, tmp_path):
    rng, treebank = np.random.default_rng(0), ""
    for _ in range(80):
        forms = [*rng.choice(["ab", "c", "de"], rng.integers(1, 4)), "."]
        for n, form in enumerate(forms, 1):
            line = word(n, form, "SpaceAfter=No" if n == len(forms) - 1 else "_").split("\t")
            treebank += "\t".join([*line[:6], str(n - 1), "dep", *line[8:]])
        treebank += "\n"
    (gold,), run, out = write_files(tmp_path, {"a.conllu": treebank}), tmp_path / "run", tmp_path / "out.conllu"
    succeed(cli("train", gold, "--out", run, *SMALL))
    out.write_text(succeed(cli("tag", run, gold)).out)
    scores = udeval.evaluate(*(udeval.load_conllu_file(path) for path in (gold, out)))
    assert scores["Tokens"].f1 == scores["Sentences"].f1 == 1
    assert longrnn.load(run).tag("c\r\nab.") == [
        Span(0, 1, "token"),
        Span(3, 5, "token"),
        Span(5, 6, "token"),
        Span(0, 6, "sentence"),
    ]
    tokens = [Span(0, 1, "token"), Span(2, 4, "token"), Span(4, 5, "token")]
    scores = longrnn.load(run).evaluate(Document("c ab.", [*tokens, Span(0, 1, "sentence"), Span(2, 5, "sentence")]))
    assert (scores["accuracy"], scores["confusions"]) == (
        0.8,
        [{"gold": None, "predicted": "sentence", "positions": 1}],
    )


def test_genes_are_found_on_both_strands_whatever_the_case(cli, tmp_path):
    rng, sequence, gff = np.random.default_rng(0), "", ""
    for _ in range(60):  # only on one strand
        sequence += "A" * rng.integers(3, 9)
        gene = "GAC" * rng.integers(2, 6)
        gff += f"c\t.\tCDS\t{len(sequence) + 1}\t{len(sequence + gene)}\t.\t+\t0\t.\n"
        sequence += gene
    run = tmp_path / "run"
    succeed(cli("train", *write_files(tmp_path, {"a.fa": f">c\n{sequence}AAA", "a.gff3": gff}), "--out", run, *SMALL))
    fasta = ">c1 some text\r\nACGTacg\r\ntNNRYKB\r\n>c2\r\naaaaGACgacGACaaaa\r\n>c3\r\nTTTTGTCGTCTTTT"
    (new,) = write_files(tmp_path, {"b.fa.gz": gzip.compress(fasta.encode())})
    lines = [line.split("\t") for line in succeed(cli("tag", run, new)).out.splitlines()]
    assert lines[:2] == [["##gff-version 3"], ["##sequence-region c1 1 14"]]
    assert [line[:5] + line[6:8] for line in lines if line[0] in ("c2", "c3")] == [
        ["c2", "longrnn", "CDS", "5", "13", "+", "0"],
        ["c3", "longrnn", "CDS", "5", "10", "-", "0"],
    ]
    succeed(cli("tag", run, new, "--out", tmp_path / "out.bed"))
    assert "c3\t4\t10\tCDS\t" in (tmp_path / "out.bed").read_text()
    assert json.loads(succeed(cli("eval", run, new, tmp_path / "out.bed", "--json")).out)["f1"] == 1
    np.testing.assert_equal(*map(longrnn.load(run).probabilities, ("ACGTNNRYKB", "acgtnnrykb")))
    for arguments, part in (((new, new), "the id 'c1'"), ((new, "--to", "conllu"), "cannot hold")):
        assert part in cli("tag", run, *arguments).err


def test_a_table_is_normalised_by_the_model_and_written_back_with_its_columns(cli, tmp_path):
    rng = np.random.default_rng(0)
    on = rng.integers(2, size=60).repeat(8)
    rows = [(f"=t{n}", 1e9 + 4 * state + rng.random(), 5, "" if n % 7 == 0 else state) for n, state in enumerate(on)]
    files = {
        "a.csv": "when,x,still,State\n" + "".join("{},{},{},{}\n".format(*row) for row in rows),
        "b.csv": "STILL;when;X\n" + "".join(f"9;{when};{x}\n".replace(".", ",") for when, x, *_ in rows),
    }
    (labelled, new), run = write_files(tmp_path, files), tmp_path / "run"
    result = succeed(cli("train", labelled, "--out", run, "--label-column", "State", "--jitter", 0, *SMALL))
    assert "left out of loss and scores: 69" in result.err
    written = list(csv.DictReader(io.StringIO(succeed(cli("tag", run, new)).out)))
    assert list(written[0]) == ["still", "when", "x", "State", "score"] and written[0]["when"] == "'=t0"
    assert [int(row["State"]) for row in written] == on.tolist()
    scores = json.loads(succeed(cli("eval", run, labelled, "--json")).out)
    assert (scores["positions"], scores["accuracy"], scores["f1"]) == (480 - 69, 1, 1)
    shown = succeed(cli("eval", run, labelled)).out
    assert "Accuracy 100.00%" in shown and "exact spans" not in shown
    model, values = longrnn.load(run), np.array([row[1:3] for row in rows])
    assert model.probabilities(values).argmax(1).tolist() == on.tolist()
    with pytest.raises(longrnn.LongRNNError, match="1 unnamed columns, and 2 are needed"):
        model.tag(values[:, 0])
    with pytest.raises(longrnn.LongRNNError, match="this is text, and the model reads numbers"):
        model.tag(Document("words"))


def test_spans_on_conll_tokens_begin_and_end_with_them(cli, trained, tmp_path):
    (path,) = write_files(tmp_path, {"a.conll": "ab\nXcd\n<ef\nab>\n\nab12ab\n"})
    lines = succeed(cli("tag", trained, path)).out.splitlines()
    assert lines[:5] == ["ab\tO", "Xcd\tB-NAME", "<ef\tB-QUOTE", "ab>\tI-QUOTE", ""]
    spans = json.loads(succeed(cli("tag", trained, path, "--to", "jsonl")).out.splitlines()[1])["spans"]
    assert [(span["start"], span["end"]) for span in spans] in ([], [(0, 6)])
