"""Which writer takes which results."""

from pathlib import Path

import pytest

from longrnn import LongRNNError
from longrnn.data.labels import scheme_named
from longrnn.files import output


@pytest.mark.parametrize(
    ("scheme", "text", "numbers"),
    [
        ("bioes", "jsonl html npy gff3 bed conll", "jsonl html intervals"),
        ("tokens", "jsonl html npy conllu", "jsonl html"),
        ("genes", "jsonl html npy gff3 bed", "jsonl html intervals"),
        ("tags", "jsonl html npy gff3 bed", "jsonl html intervals"),
        ("rows", "jsonl html npy gff3 bed", "jsonl html csv tsv npy intervals"),
    ],
)
def test_each_scheme_has_the_formats_that_can_hold_it(scheme, text, numbers):
    results = scheme_named(scheme).results
    assert list(output.able_writers(results, "text")) == text.split()
    assert list(output.able_writers(results, "numbers")) == numbers.split()


def test_a_models_first_form_of_results_is_preferred():
    able = output.able_writers(("genes", "spans", "probabilities"), "text")
    assert list(able) == ["jsonl", "html", "npy", "gff3", "bed", "gtf", "faa"]
    assert able["html"].holds == "genes" and able["jsonl"].holds == "spans"


def test_the_suffix_chooses_the_output_if_that_can_hold_the_results():
    able = output.able_writers(scheme_named("rows").results, "numbers")
    assert output.asked_writer(Path("a.TSV.gz"), "csv", able).name == "tsv"
    assert output.asked_writer(Path("a.tsv"), "npy", able).name == "npy"
    assert output.asked_writer(Path("a.txt"), None, able) is None
    with pytest.raises(LongRNNError, match="'gtf' cannot hold"):
        output.asked_writer(Path("a.gtf"), None, able)
