"""What follows from the table of formats."""

from pathlib import Path

import pytest

from longrnn import LongRNNError
from longrnn.format_table import FORMATS, READABLE, WRITABLE
from longrnn.formats import load, output
from longrnn.labels import scheme_named
from tests.support import run_python


@pytest.mark.parametrize("format", FORMATS.values(), ids=FORMATS)
def test_all_that_a_format_names_exists(format):
    references = (format.read, format.write, format.write_genes, format.plot, format.read_annotations)
    assert all(callable(load(reference)) for reference in references if reference)
    assert scheme_named(format.scheme).name == format.scheme
    assert bool(format.write) == bool(format.text or format.numbers)
    assert format.read_as in (None, *READABLE) and format.results_as in (None, *WRITABLE)


@pytest.mark.parametrize(
    ("scheme", "text", "numbers"),
    [
        ("bioes", "jsonl html npy conll gff3 bed", "jsonl html intervals"),
        ("tokens", "jsonl html npy conllu", "jsonl html"),
        ("genes", "jsonl html npy gff3 bed", "jsonl html intervals"),
        ("tags", "jsonl html npy gff3 bed", "jsonl html intervals"),
        ("rows", "jsonl html npy gff3 bed", "jsonl html npy csv tsv intervals"),
    ],
)
def test_each_scheme_has_the_formats_that_can_hold_it(scheme, text, numbers):
    results = scheme_named(scheme).results
    assert output.able_formats(results, numbers=False) == text.split()
    assert output.able_formats(results, numbers=True) == numbers.split()


def test_gene_models_have_formats_of_their_own():
    results = ("genes", "spans", "probabilities")
    assert output.able_formats(results, numbers=False) == ["jsonl", "html", "npy", "gff3", "gtf", "bed", "faa"]
    assert output.asked_format(Path("a.faa.gz"), None, list(WRITABLE)) == "faa"


def test_the_suffix_chooses_the_output_if_that_can_hold_the_results():
    assert output.asked_format(Path("a.TSV.gz"), "csv", list(WRITABLE)) == "tsv"
    assert output.asked_format(Path("a.tsv"), "npy", list(WRITABLE)) == "npy"
    assert output.asked_format(Path("a.txt"), None, list(WRITABLE)) is None
    with pytest.raises(LongRNNError, match="'gtf' cannot hold"):
        output.asked_format(Path("a.gtf"), None, ["gff3"])


def test_the_flags_list_the_formats_without_importing_them():
    code = (
        "import sys, typing, longrnn.config as config; print(*typing.get_args(config.Format));"
        "print([name for name in ('numpy', 'jax', 'longrnn.formats') if name in sys.modules]);"
        "import longrnn.cli.tag as tag; print(*typing.get_args(tag.OutputFormat), 'jax' in sys.modules)"
    )
    lines = run_python("-c", code).stdout.splitlines()
    assert lines == [" ".join(["auto", *READABLE]), "[]", " ".join([*WRITABLE, "False"])]
