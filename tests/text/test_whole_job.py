"""A treebank, from its files through train and tag to eval."""

import json

import numpy as np
from udtools import udeval

import longrnn
from longrnn import Document, Span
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
            space = "SpaceAfter=No" if n == len(forms) - 1 else "_"
            treebank += f"{n}\t{form}\t_\t_\t_\t_\t{n - 1}\tdep\t_\t{space}\n"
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


def test_spans_on_conll_tokens_begin_and_end_with_them(cli, trained, tmp_path):
    (path,) = write_files(tmp_path, {"a.conll": "ab\nXcd\n<ef\nab>\n\nab12ab\n"})
    lines = succeed(cli("tag", trained, path)).out.splitlines()
    assert lines[:5] == ["ab\tO", "Xcd\tB-NAME", "<ef\tB-QUOTE", "ab>\tI-QUOTE", ""]
    spans = json.loads(succeed(cli("tag", trained, path, "--to", "jsonl")).out.splitlines()[1])["spans"]
    assert [(span["start"], span["end"]) for span in spans] in ([], [(0, 6)])
