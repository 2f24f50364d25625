"""Data of extreme shapes for each reader and writer, and the memory that it takes to read or write them.

Most cases would take well over the bound if their items were held together. Long items make that cheap to arrange.
Nothing here imports JAX.
"""

import functools
import itertools
import json
import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from longrnn import registry
from longrnn.config import Reading
from longrnn.data.raw.spans import SCORED_SPAN
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files.output import able_writers
from longrnn.files.parts import FoundBatch, OutputInfo, Predictions, Tagged
from longrnn.system import host
from longrnn.system.column import Column
from longrnn.tasks.classify.writers import Result, Results

WIDE = 5000
LABELS = [f"label{number}" for number in range(4000)]
LONG_LABELS = [label.ljust(1000, "x") for label in LABELS[:50]]
WORDS = "Ada saw Rome and ran "
MEGABYTE = 1_000_000


class Case(NamedTuple):
    """One use of a format's reader or writer."""

    format: str
    role: str
    """`read`, or the form of results that a writer holds."""
    make: Callable
    """Writes `size` items into a folder."""
    size: int
    run: Callable
    """Takes the folder, and counts the items that it went through."""


CASES: dict[str, Case] = {}


def write(path, *pieces):
    with path.open("w", encoding="utf-8") as file:
        for piece in pieces:
            file.writelines([piece] if isinstance(piece, str) else piece)
    return path


def listed(item, count):
    return ((", " if number else "") + (item(number) if callable(item) else item) for number in range(count))


def long_id(number, length=4000):
    return f"n{number}".ljust(length, "x")


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).random(shape, dtype)


def reader(format, size, count, *, labelled=True, **reading):
    """Make a function that writes files the case of reading them. `count` finds `size` again in the raw corpus."""

    def run(folder):
        labels = [str(path) for path in folder.glob("labels.*")]
        settings = Reading.of(**reading, labels=labels) if labels else Reading.of(**reading)
        return count((read_labelled if labelled else read_inputs)(folder, settings))

    def register(make):
        CASES[f"read {make.__name__}"] = Case(format, "read", make, size, run)
        return make

    return register


def positions(raw):
    return raw.positions


def megabytes(raw):
    return raw.positions // MEGABYTE


def documents(raw):
    return raw.documents


def spans(raw):
    return raw.spans


@reader("jsonl", 800, positions)
def jsonl_wide(folder, size):
    row = json.dumps(numbers(WIDE, dtype=float).round(1).tolist())
    write(folder / "a.jsonl", '{"features": [', listed(row, size), '], "spans": [[0, 1, "label0"]]}\n')


@reader("jsonl", 600_000, positions)
def jsonl_narrow(folder, size):
    line = '{"features": [' + "[0.5]," * (size // 4 - 1) + '[1]], "spans": []}\n'
    write(folder / "a.jsonl", [line] * 4)


@reader("jsonl", 1000, spans)
def jsonl_ignored_strings(folder, size):
    note = json.dumps("n" * 70_000)
    noted = listed(lambda at: f'{{"start": {at}, "end": {at + 1}, "label": "A", "note": {note}}}', size)
    write(folder / "a.jsonl", f'{{"text": "{"a" * size}", "log": [', listed(note, size), '], "spans": [', noted, "]}\n")


@reader("jsonl", 60, megabytes)
def jsonl_long_text(folder, size):
    write(folder / "a.jsonl", '{"text": "\U0001f6b2', ["a" * MEGABYTE] * size, '", "spans": []}\n')


@reader("jsonl", 15_000, documents, labelled=False)
def jsonl_many_documents(folder, size):
    write(folder / "a.jsonl", (f'{{"id": "{long_id(number)}", "text": "Ada"}}\n' for number in range(size)))


@reader("jsonl", 250_000, spans, overlaps="keep")
def jsonl_nested_spans(folder, size):
    nested = listed(lambda at: f'[{at // 2 * 2}, {at + 1}, "{LABELS[at % len(LABELS)]}"]', size)
    write(folder / "a.jsonl", f'{{"text": "{"a" * size}", "spans": [', nested, "]}\n")


@reader("jsonl", 1000, spans)
def tokens_long(folder, size):
    tokens = listed(json.dumps("a" * 70_000), size)
    write(folder / "a.jsonl", '{"tokens": [', tokens, '], "tags": [', listed('"B-PER"', size), "]}\n")


@reader("jsonl", 200_000, lambda raw: len(raw.words), label_column="ner_tags")
def tokens_with_many_lists(folder, size):
    keys = {"tokens": "Ada", "ner_tags": "O", "pos_tags": "NNP", "chunk_tags": "B-NP", "upos": "NOUN", "xpos": "NE"}
    write(folder / "a.jsonl", json.dumps({key: [value] * size for key, value in keys.items()}), "\n")


@reader("text", 60, megabytes, labelled=False)
def text_long(folder, size):
    write(folder / "a.txt", ["\N{LATIN SMALL LETTER E WITH ACUTE}" * MEGABYTE] * size)


@reader("text-table", 64, documents, labelled=False)
def table_of_long_texts(folder, size):
    write(folder / "a.csv", "text,label\n", [f'"{"a, " * (MEGABYTE // 3)}",pos\n'] * size)


@reader("brat", 1000, spans)
def brat_long(folder, size):
    word = "a" * 60_000
    write(folder / "a.txt", [word] * size)
    edges = (f"{len(word) * number} {len(word) * (number + 1)}" for number in range(size))
    write(folder / "a.ann", (f"T1\tPER {pair}\t{word}\n" for pair in edges))


@reader("label-studio-csv", 16, documents)
def label_studio_long_cells(folder, size):
    region = '"[{""start"": 0, ""end"": 3, ""labels"": [""PER""]}]"'
    rows = (f"{number},1,{number},{region},{'a' * 4 * MEGABYTE}\n" for number in range(size))
    write(folder / "a.csv", "annotation_id,annotator,id,label,text\n", rows)


@reader("pubtator", 64, documents)
def pubtator_long_abstracts(folder, size):
    articles = (f"{n}|t|Ada\n{n}|a|{'a' * 1_000_000}\n{n}\t0\t3\tAda\tPER\n\n" for n in range(size))
    write(folder / "a.pubtator", articles)


@reader("conllu", 8, lambda raw: len(raw.levels[1]))
def conllu_long_sentences(folder, size):
    words = "".join(f"{n}\tAda\tada\tNOUN\tNN\tCase=Nom\t10\tobj\t10:obj\tGloss=a\n" for n in range(1, 15_000))
    write(folder / "a.conllu", [words + "\n"] * size)


@reader("conll", 1000, spans)
def conll_long_tokens(folder, size):
    write(folder / "a.conll", ["a" * 70_000 + "\tB-PER\n"] * size)


@reader("conll", 200, lambda raw: len(raw.words), labelled=False)
def conll_wide(folder, size):
    write(folder / "a.conll", (f"w{number}\t" + "f1\t" * WIDE + "O\n" for number in range(size)))


@reader("fasta", 60, megabytes, labelled=False)
def fasta_one_line(folder, size):
    write(folder / "a.fa", ">one\n", ["ACGT" * (MEGABYTE // 4)] * size, "\n")


@reader("three-line", 30, megabytes)
def three_line_long(folder, size):
    write(folder / "a.3line", ">one\n", ["MKVL" * (MEGABYTE // 4)] * size, "\n", ["i" * 999_999 + "o"] * size, "\n")


def contigs(folder, genes):
    """Sequences with 100 genes each. Gives each gene's sequence, start and long name."""
    count = -(-genes // 100)
    write(folder / "a.fa", (f">c{number}\n{'ATGAAATAAC' * 100}\n" for number in range(count)))
    return ((f"c{gene % count}", gene // count * 10, long_id(gene, 2500)) for gene in range(genes))


@reader("gff3", 10_000, spans)
def gff3_many_genes(folder, size):
    line = "{0}\t.\tmRNA\t{1}\t{2}\t.\t+\t.\tID={3}\n{0}\t.\tCDS\t{1}\t{2}\t.\t+\t0\tParent={3}\n"
    genes = contigs(folder, size)
    write(folder / "a.gff3", (line.format(id, start + 1, start + 9, name) for id, start, name in genes))


@reader("gtf", 10_000, spans)
def gtf_many_genes(folder, size):
    line = '{0}\t.\tCDS\t{1}\t{2}\t.\t+\t0\tgene_id "g{3}"; transcript_id "t{3}";\n'
    genes = contigs(folder, size)
    write(folder / "a.gtf", (line.format(id, start + 1, start + 9, name) for id, start, name in genes))


@reader("bed", 3000, documents, bed_names=True, unannotated_as_negative=True)
def bed_many_sequences_and_labels(folder, size):
    others = (f">{long_id(number, 20_000)}\nACGT\n" for number in range(size - 1))
    write(folder / "a.fa", others, ">last\n", "A" * len(LABELS))
    write(folder / "a.bed", (f"last\t{at}\t{at + 1}\t{label}\n" for at, label in enumerate(LABELS)))


@reader("genbank", 30, megabytes)
def genbank_long_lines(folder, size):
    heading = "LOCUS one\nFEATURES\n     CDS             1..9\nORIGIN\n"
    write(folder / "a.gbk", heading, ["1 " + "acgt" * 1000 + "\n"] * (250 * size), "//\n")


@reader("csv", 300, positions)
def csv_wide(folder, size):
    header = "".join(f"x{column}," for column in range(WIDE)) + "label\n"
    row = "".join(f"{value:.2f}," for value in numbers(WIDE))
    write(folder / "a.csv", header, (f"{row}{LABELS[number % 2]}\n" for number in range(size)))


@reader("csv", 400, positions)
def csv_long_cells(folder, size):
    note = '"' + ("word " * 16_000 + "\n") * 2 + '"'
    write(folder / "a.csv", "x,note,label\n", (f"{number % 7}.5,{note},label0\n" for number in range(size)))


@reader("tsv", 15_000, documents)
def tsv_many_documents_and_labels(folder, size):
    rows = (f"{long_id(number)}\t{number % 7}.5\t{LABELS[number % len(LABELS)]}\n" for number in range(size))
    write(folder / "a.tsv", "document\tx\tlabel\n", rows)


@reader("npy", 3000, positions, labelled=False)
def npy_wide(folder, size):
    np.save(folder / "a.npy", numbers(size, WIDE))


@reader("npy", 400_000, spans, label_column="1")
def npy_a_span_in_each_row(folder, size):
    np.save(folder / "a.npy", np.c_[10 * numbers(size), 10 + np.arange(size) % 2].astype(np.int8))


@reader("npy", 1000, lambda raw: raw.spans // 2)
def npy_with_long_intervals(folder, size):
    np.save(folder / "a.npy", numbers(2 * size, 1))
    rows = (f"{2 * number},{2 * number + 1},up,{'n' * 60_000}\n" for number in range(size))
    write(folder / "labels.csv", "start,end,label,note\n", rows)


def parquet(folder, columns):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table(columns), folder / "a.parquet")


@reader("parquet", 8000, positions, labelled=False)
def parquet_wide(folder, size):
    parquet(folder, {f"x{number}": column for number, column in enumerate(numbers(1000, size, dtype=float))})


@reader("parquet", 1000, positions)
def parquet_long_strings(folder, size):
    notes = [long_id(number, 70_000) for number in range(size)]
    parquet(folder, {"x": numbers(size), "note": notes, "document": [long_id(0, 70_000)] * size, "label": ["a"] * size})


@reader("parquet", 400_000, lambda raw: len(raw.words), labelled=False)
def parquet_long_token_list(folder, size):
    parquet(folder, {"tokens": [["Ada"] * size], "tags": [["B-PER"] * size]})


@reader("wav", 20_000, positions, labelled=False)
def wav_wide(folder, size):
    import soundfile

    soundfile.write(folder / "a.wav", numbers(size, 1000), 100, "PCM_16")


def edf(path, channels, seconds, events=0):
    import pyedflib

    scales = {"physical_min": 0, "physical_max": 1, "digital_min": 0, "digital_max": 1024, "sample_frequency": 1000}
    with pyedflib.EdfWriter(str(path), channels) as file:
        file.setSignalHeaders([scales | {"label": f"x{number}", "dimension": "V"} for number in range(channels)])
        second = numbers(channels * 1000, dtype=float)
        for _ in range(seconds):
            file.blockWritePhysicalSamples(second)
        for number in range(events):
            file.writeAnnotation(number, 0.5, "up")


@reader("edf", 30, lambda raw: raw.positions // 1000, labelled=False)
def edf_wide(folder, size):
    edf(folder / "a.edf", 500, size)


@reader("edf", 5000, lambda raw: raw.spans // 2, sample_rate=4)
def edf_many_annotations(folder, size):
    np.save(folder / "a.npy", numbers(4 * size, 1))
    edf(folder / "labels.edf", 1, size, size)


@reader("wfdb", 400_000, positions, labelled=False)
def wfdb_wide(folder, size):
    channels = 40
    (1000 * numbers(size, channels)).astype("<i2").tofile(folder / "a.dat")
    signals = (f"a.dat 16 1000/V 16 0 0 0 0 x{number}\n" for number in range(channels))
    write(folder / "a.hea", f"a {channels} 100 {size}\n", signals)


def found(length, labels, step, *, nested=False, genes=False):
    """Spans of `step` positions from end to end. They come in one batch, as a sequence's genes do."""
    rows = np.zeros(length // step, SCORED_SPAN)
    order = np.arange(len(rows))
    rows["start"] = (order // 2 * 2 if nested else order) * step
    rows["end"] = (order + 1) * step
    rows["label"] = order % len(labels)
    rows["score"] = 0.9
    rows["group"] = genes * (order + 1)
    return [FoundBatch(rows, 0, labels)] if len(rows) else []


def writer(format, form, make, size, step=1, labels=LABELS, *, least, nested=False):
    """Add the case of tagging what `make` writes. The output has at least `least` bytes for each item."""
    genes = form == "genes"
    content = "numbers" if make in (narrow, narrow_with_labels, wide, csv_wide, csv_long_cells) else "text"
    chosen = able_writers([form], content)[format]

    def tagged(raw):
        for id, (start, stop) in zip(raw.ids, raw.document_ranges(), strict=True):
            content = functools.partial(lambda origin, a, b: raw.read(origin + a, origin + b), start)
            rows = functools.partial(scores, stop - start)
            yield Tagged(id, stop - start, content, found(stop - start, labels, step, nested=nested, genes=genes), rows)

    def scores(length):
        block = numbers(min(length, 1024), len(labels))
        return (block[: length - start] for start in range(0, length, len(block)))

    def shares(length):
        column = Column(np.float32)
        for start in range(0, length, MEGABYTE):
            column.append((np.arange(start, min(length, start + MEGABYTE)) // step % 5).astype(np.float32))
        return column

    def arguments(raw, folder):
        if form == "documents":
            results = (
                Result(id, labels[0], 0.9, (start, stop), functools.partial(shares, stop - start))
                for id, (start, stop) in zip(raw.ids, raw.document_ranges(), strict=True)
            )
            return [Results(results, raw, in_words=False, has_scores=True)]
        if form == "values":
            results = ((document.id, document.probabilities()) for document in tagged(raw))
            return [Predictions(labels, results, raw.positions, None, raw.features or (), raw.cells)]
        about = OutputInfo(
            *(labels, None, {"genetic_code": 1}, "rows", labels, raw.features, "label", "document", raw.formats),
            *(raw.documents, raw.positions, raw.ids, raw.cells),
            overlapping=nested,
            names=raw.recordings,
            source_lines=raw.source_lines,
            inputs=[folder],
        )
        return [tagged(raw), about]

    def run(folder):
        chunks = registry.load(chosen.write)(*arguments(read_inputs(folder, Reading()), folder))
        return min(size, sum(map(len, chunks)) // least)

    name = " ".join(["write", form, format, "from", make.__name__, *["nested"] * nested])
    CASES[name] = Case(format, form, make, size, run)


def letters(folder, size):
    write(folder / "a.txt", itertools.islice(itertools.cycle(WORDS), size))


def lines(folder, size):
    write(folder / "a.txt", ["a" * 59_999 + "\n"] * size)


def bases(folder, size):
    write(folder / "a.fa", ">one\n", "ATGAAATAA" * size, "\n")


def long_named_bases(folder, size):
    write(folder / "a.fa", f">{long_id(0, 20_000)}\n", "ATGAAATAA" * 100 * size, "\n")


def narrow(folder, size):
    np.save(folder / "a.npy", numbers(size, 1))


def narrow_with_labels(folder, size):
    records = np.zeros(size, [("x", "f4"), ("label", "i2")])
    records["x"] = numbers(size)
    records["label"] = np.arange(size) // 10 % len(LABELS)
    np.save(folder / "a.npy", records)


def wide(folder, size):
    np.save(folder / "a.npy", numbers(size, WIDE))


GENES = {"step": 9, "labels": ["CDS+", "CDS-"]}
writer("jsonl", "spans", letters, 60_000, labels=LONG_LABELS, least=1000)
writer("jsonl", "spans", narrow, 600_000, step=1000, least=5)
writer("conll", "words", lines, 1000, step=60_000, least=60_000)
writer("conll", "words", conll_wide, 200, step=4, least=3 * WIDE)
writer("conllu", "sentences", lines, 1000, step=60_000, labels=["token"], least=120_000)
writer("gff3", "intervals", letters, 200_000, least=40)
writer("bed", "intervals", letters, 200_000, least=20)
writer("gff3", "genes", bases, 20_000, least=150, **GENES)
writer("bed", "genes", bases, 20_000, least=40, **GENES)
writer("gtf", "genes", bases, 10_000, least=300, **GENES)
writer("faa", "genes", bases, 20_000, least=30, **GENES)
writer("html", "genes", long_named_bases, 3000, step=900, labels=["CDS+"], least=20_000)
writer("html", "spans", letters, 150_000, nested=True, least=80)
writer("html", "spans", lines, 1000, step=60_000, least=60_000)
writer("html", "spans", narrow_with_labels, 40_000, step=10, least=5)
writer("csv", "rows", csv_wide, 200, least=5 * WIDE)
writer("csv", "rows", narrow, 20_000, labels=LONG_LABELS, least=1000)
writer("tsv", "rows", csv_long_cells, 400, least=160_000)
writer("npy", "probabilities", letters, 4000, least=4 * len(LABELS))
writer("npy", "rows", narrow, 30_000, labels=LONG_LABELS, least=4000)
writer("npy", "rows", wide, 1500, least=8 * WIDE)
writer("intervals", "intervals", narrow, 60_000, labels=LONG_LABELS, least=1000)
writer("csv", "values", narrow, 300, least=5 * len(LABELS))
writer("tsv", "values", csv_wide, 100, labels=LABELS[:2], least=5 * WIDE)
writer("npy", "values", narrow, 2000, least=8 * len(LABELS))
writer("jsonl", "documents", lines, 1000, least=60_000)
writer("csv", "documents", jsonl_many_documents, 15_000, least=4000)
writer("tsv", "documents", jsonl_many_documents, 15_000, least=4000)
writer("html", "documents", lines, 400, step=1000, least=60_000)


def prepare(name, folder):
    """Write a case's data, small and at its full size, and give the two folders."""
    case = CASES[name]
    for part, size in (("small", 4 if case.size > 100 else 1), ("large", case.size)):
        (folder / part).mkdir()
        case.make(folder / part, size)
    return folder / "small", folder / "large"


def measure(name, small, large):
    """In a new process: run a case, and give its count of items and how far resident memory rose.

    Small data goes first, so that what is imported late is not counted.
    """
    logging.disable()
    CASES[name].run(small)
    before = host.resident_bytes()
    count = CASES[name].run(large)
    return count, host.peak_bytes() - before
