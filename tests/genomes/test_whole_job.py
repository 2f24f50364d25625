"""A genome, from its files through train and tag to eval."""

import gzip
import json

import numpy as np

import longrnn
from tests.support import TINY, flags, write_files

SMALL = flags(TINY | {"lr": 0.03, "steps": 150, "batch_size": 8, "valid_fraction": 0, "dropout": 0, "ngrams": 1})


def succeed(result):
    assert result.status == 0, result.err
    return result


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
    for arguments, part in (((new, new), "the id 'c1'"), ((new, "--to", "csv"), "cannot hold")):
        assert part in cli("tag", run, *arguments).err
