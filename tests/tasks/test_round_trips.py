"""Spans to classes to spans to each file format and back, with a perfect model in place of a network."""

import numpy as np
import pytest

from longrnn import Document, Span
from longrnn.config import Config, Reading
from longrnn.data.corpus import encode
from longrnn.data.dataset import Dataset
from longrnn.data.read import read_inputs, read_labelled
from longrnn.files import output
from longrnn.files.parts import OutputInfo
from longrnn.genomes.features import with_reverse_complements
from longrnn.runtime.engine import Group
from longrnn.system.column import Column
from longrnn.tasks.tag.decoder import Decoder
from longrnn.tasks.tag.results import documents_of
from tests.files.samples import CONLLU
from tests.searches import search_in_chunks
from tests.support import contents, read_files, write_files

WORDS = ["a", "#", "é\U0001f4f7", "b-c", "=1", '"', "1", "_", "O"]


def treebank(rng):
    text = ""
    for number in range(30):
        text += rng.choice([f"# newdoc id = d{number}\n", "# newpar\n", "", ""])
        for n, form in enumerate(rng.choice([*WORDS, "x y"], rng.integers(1, 6)), 1):
            text += f"{n}\t{form}" + "\t_" * 7 + "\t" + rng.choice(["_", "SpaceAfter=No", r"SpacesAfter=\t\s"]) + "\n"
        text += "\n"
    return {"a.conllu": text}


def columns(rng):
    lines = [f"{rng.choice([*WORDS, 'x y'])}\t{rng.choice(['O', 'B-A', 'I-A', 'I-b c'])}" for _ in range(150)]
    return {"a.conll": "".join(line + rng.choice(["\n"] * 6 + ["\n\n", "\n\n-DOCSTART-\tO\n"]) for line in lines)}


def genome(rng):
    fasta = ""
    gff = ""
    for name in ("c1", "c;%2"):
        fasta += f">{name}\n{''.join(rng.choice(list('ACGT'), 300))}\n"
        for start in rng.integers(1, 280, 14):
            kind = rng.choice(["CDS", "CDS", "tRNA"])
            strand = rng.choice(list("+-+-."))
            end = start + rng.integers(20)
            gff += f"{name.replace('%', '%25')}\t.\t{kind}\t{start}\t{end}\t.\t{strand}\t{rng.integers(3)}\t.\n"
    return {"a.fa": fasta, "a.gff3": gff}


def table(rng):
    labels = rng.choice(["=a", 'b,"', "1"], 60).repeat(rng.integers(1, 4, 60))
    quoted = (label.replace('"', '""') for label in labels)
    return {
        "a.csv": "document,x,label,y\n"
        + "".join(f'@{n // 25},{rng.normal()},"{q}",{n % 7}\n' for n, q in enumerate(quoted))
    }


def group_of(corpus, rows):
    column = Column(np.float32, rows.shape[1:])
    column.append(rows)
    return Group(0, np.diff(corpus.offsets.read()), column, None)


@pytest.mark.parametrize(
    ("make", "formats"),
    [(treebank, "conllu jsonl"), (columns, "conll jsonl"), (genome, "gff3 bed jsonl"), (table, "csv tsv npy jsonl")],
)
def test_what_is_written_reads_back_the_same(tmp_path, monkeypatch, make, formats):
    search_in_chunks(monkeypatch, 7)
    for seed in range(2):
        paths = write_files(tmp_path, make(np.random.default_rng(seed)))
        reading = Reading.of(gff_type=("CDS", "tRNA") if make is genome else None, overlaps="trim")
        gold = read_labelled(paths, reading)
        inputs = read_inputs(paths, reading)
        data = Dataset.prepare(gold, None, Config.of({"valid_fraction": 0, "reverse_complement": False}))
        scheme = data.scheme
        targets = data.train.targets.read()
        decoder = Decoder(data.scheme)
        group = group_of(data.train, np.log(np.eye(len(scheme.classes))[targets] + 1e-9))
        scores = decoder.score([group], data.train).result()
        assert [scores[name] for name in ("accuracy", "f1", "macro_f1", "position_macro_f1")] == [1] * 4
        info = OutputInfo(
            labels=scheme.labels,
            outer_label=scheme.scheme.outer_label,
            read_as=scheme.scheme.name,
            scheme=scheme.describe_outputs(),
            classes=scheme.classes,
            features=gold.features,
            label_column="label",
            document_column="document",
            formats=inputs.formats,
            documents=inputs.documents,
            positions=inputs.positions,
            ids=inputs.ids,
            cells=inputs.cells,
        )
        able = output.able_writers(scheme.scheme.results, gold.kind)
        for format in formats.split():
            tagged = documents_of(
                group, decoder.span_batches(group, data.train), inputs, iter(inputs.ids), scheme.labels
            )
            output.write(out := tmp_path / f"out.{format}", output.asked_writer(out, format, able), tagged, info)
            again = Reading.of(gff_type=reading.values()["gff_type"], feature_columns=gold.features)
            back = read_labelled([paths[0], out] if format in ("gff3", "bed") else out, again, scheme.scheme.name)
            if format == "conllu":  # `# text` has single spaces
                spans = [
                    [(t[s.start : s.end].split(), s.label) for t, all_ in contents(x) for s in all_]
                    for x in (back, gold)
                ]
                assert spans[0] == spans[1] and back.documents == gold.documents
            else:
                assert contents(back) == contents(gold)
            if format in ("gff3", "jsonl"):  # which hold phases
                np.testing.assert_equal(encode(back, data.encoder, scheme).targets.read(), targets)


def test_whatever_the_network_says_tokens_cover_the_text_and_paragraphs_end_sentences(tmp_path):
    content = CONLLU.replace("New York", "NewYork")
    data = Dataset.prepare(read_files(tmp_path, {"a.conllu": content}), None, Config.of({"valid_fraction": 0}))
    text = " ab\u3000c\nd \r\n \r\nef\tg\n"
    rng = np.random.default_rng(0)
    corpus = encode(read_inputs(Document(text), Reading()), data.encoder, data.scheme, labelled=False)
    decoder = Decoder(data.scheme)
    for _ in range(20):
        rows = rng.choice([np.nan, -np.inf, -1, -30], size=(len(text), len(data.scheme.classes)))
        found = [
            (text[a:b], label)
            for a, b, label, *_ in np.concatenate(list(decoder.span_batches(group_of(corpus, rows), corpus))).tolist()
        ]
        assert "".join(form for form, label in found if label == 1) == "abcdefg"
        assert not any("d" in form and "e" in form for form, _ in found)


def test_the_other_strand_has_the_same_genes_with_the_same_codons(tmp_path):
    raw = read_files(tmp_path, genome(np.random.default_rng(0)))
    data = Dataset.prepare(raw, None, Config.of({"valid_fraction": 0}))
    size = raw.positions
    (text, spans), *_, (other, mirrored) = contents(with_reverse_complements(raw))
    assert other == text[::-1].translate(str.maketrans("ACGT", "TGCA"))
    flip = str.maketrans("+-BE", "-+EB")
    assert mirrored[::-1] == [Span(300 - s.end, 300 - s.start, s.label.translate(flip)) for s in spans]
    names = [data.scheme.classes[index].replace("-CDS", " CDS") for index in data.train.targets.read()]
    assert [name.translate(flip) for name in names[:size]] == names[size:][::-1]


def test_scores_of_rows_leave_out_the_unlabelled_and_give_the_majority():
    raw = read_labelled(Document(np.arange(8), target=[*"aaa", None, *"abbc"]), Reading())
    data = Dataset.prepare(raw, None, Config.of({"valid_fraction": 0}))
    scores = (
        Decoder(data.scheme)
        .score([group_of(data.train, np.log(np.eye(3) + 0.1)[[0, 0, 0, 0, 1, 1, 1, 1]])], data.train)
        .result()
    )
    assert (scores["positions"], scores["unlabelled_positions"], scores["majority_label"]) == (7, 1, "a")
    assert (scores["gold_spans"], scores["predicted_spans"]) == (4, 2)
    expected = {
        "accuracy": 5 / 7,
        "majority_accuracy": 4 / 7,
        "macro_f1": 2 / 9,
        "position_macro_f1": (6 / 7 + 2 / 3) / 3,
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert scores["confusions"] == [{"gold": gold, "predicted": "b", "positions": 1} for gold in "ac"]
