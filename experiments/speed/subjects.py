"""A model of each kind, trained briefly with the defaults, and input for it that it has not seen."""

import csv
import gzip
import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import edfio
import numpy as np
from Bio import SeqIO
from Bio.Seq import Seq
from Bio.SeqRecord import SeqRecord

from experiments.measure import command
from experiments.recordings.large_recording import record
from experiments.sources import FOLDER

_TRAINING_MINUTES = 0.2

Records = Sequence[Any]
Writer = Callable[[Path, Records], None]


class Subject(NamedTuple):
    """A kind of model, and what it is given."""

    training: Sequence[object]
    """The arguments of `longrnn train`."""
    records: Records
    """Short documents: texts, lists of tokens, or arrays."""
    positions: int
    """Of the large input."""
    verb: str
    """The method that takes one document."""
    files: Mapping[str, Writer]
    """What writes records as a file, by its name."""
    outputs: Sequence[str] = ("jsonl",)
    """The formats that the first of those is tagged to. The others are tagged to the first."""
    gold: Path | None = None
    streams: bool = False
    exports: bool = False

    def trained(self, name: str) -> Path:
        run = FOLDER / f"subject-{name}"
        if not (run / "report.html").exists():
            command("train", *self.training, "--out", run, "--minutes", _TRAINING_MINUTES)
        return run

    def some(self, positions: int) -> Records:
        """Give records of about so many positions in all, repeating them if need be."""
        ends = itertools.accumulate(map(len, itertools.cycle(self.records)))
        count = 1 + sum(1 for _ in itertools.takewhile(lambda end: end < positions, ends))
        return list(itertools.islice(itertools.cycle(self.records), count))


def joined(records: Records) -> Any:
    """Give the records as one document."""
    if isinstance(records[0], str):
        return "".join(records)
    return np.concatenate(records) if isinstance(records[0], np.ndarray) else list(itertools.chain(*records))


def characters(data: Path) -> Subject:
    folder = data / "ud_chinese_gsd_v1.4"
    sentences = _sentences(folder / "zh-ud-test.conllu", column=1)
    files = {"long.txt": _text, "records.jsonl": _texts, "records.conllu": _conllu}
    training = [folder / "zh-ud-train.conllu"]
    gold = folder / "zh-ud-test.conllu"
    records = list(map("".join, sentences))
    return Subject(training, records, 300_000, "tag", files, ("jsonl", "conllu", "html"), gold, True, True)


def linear(data: Path) -> Subject:
    subject = characters(data)
    return Subject([*subject.training, "--cell", "mingru"], subject.records, 300_000, "tag", {"long.txt": _text})


def words(data: Path) -> Subject:
    folder = data / "wnut17"
    gold = folder / "emerging.test.annotated"
    files = {"records.conll": _conll, "tokens.jsonl": _token_lists}
    training = [folder / "wnut17train.conll", "--unit", "word"]
    return Subject(training, _sentences(gold, column=0), 100_000, "tag", files, ("conll", "jsonl"), gold)


def table(data: Path) -> Subject:
    folder = data / "ecg_ludb"
    gold = folder / "test.csv.gz"
    lead = np.loadtxt(gold, np.float32, delimiter=",", skiprows=1, usecols=[1], ndmin=2)
    files = {"long.csv": _csv, "long.parquet": _parquet, "long.npy": _npy, "long.edf": _edf}
    training = [folder / "train.csv.gz", "--document-column", "doc"]
    outputs = ("intervals", "csv", "npy")
    return Subject(training, _cut(lead, 500), 1_000_000, "tag", files, outputs, gold, True, True)


def sound(data: Path) -> Subject:
    import soundfile

    path = FOLDER / "subject-sound.wav"
    labels = path.with_suffix(".csv")
    if not path.exists():
        record(2_000_000, path, labels)
    samples = soundfile.read(path, 500_000, dtype="float32")[0][::-1]
    return Subject([path, "--labels", labels], _cut(samples, 5000), 4_000_000, "tag", {"long.wav": _wav}, ["intervals"])


def measurements(data: Path) -> Subject:
    folder = data / "ecg_ludb"
    lead = np.loadtxt(folder / "dev.csv.gz", np.float32, delimiter=",", skiprows=1, usecols=[1])
    path = FOLDER / "subject-measurements.csv"
    np.savetxt(path, np.stack([lead, np.roll(lead, 9)], axis=1), "%.4f", ",", header="ii,delayed", comments="")
    training = [path, "--task", "regress", "--target-columns", "delayed"]
    records = table(data).records
    return Subject(training, records, 500_000, "predict", {"long.csv": _csv}, ("csv", "npy"), path)


def genes(data: Path) -> Subject:
    folder = data / "genes_fly"
    with gzip.open(folder / "dev.fa.gz", "rt") as file:
        bases = "".join(line.strip() for line in file if not line.startswith(">"))
    training = [folder / "train.fa.gz", folder / "train.gff3.gz", "--task", "genes"]
    return Subject(training, _cut(bases, 5000), 1_000_000, "tag", {"long.fa": _fasta, "long.gbk": _genbank}, ("gff3",))


def documents(data: Path) -> Subject:
    folder = data / "imdb"
    with gzip.open(folder / "test.jsonl.gz", "rt", encoding="utf-8") as file:
        reviews = [json.loads(line)["text"] for line in itertools.islice(file, 2000)]
    return Subject([folder / "train.jsonl.gz"], reviews, 2_000_000, "classify", {"records.jsonl": _texts})


def language(data: Path) -> Subject:
    path = data / "tinyshakespeare" / "input.txt"
    lines = path.read_text()[-10_000:].splitlines(keepends=True)
    return Subject([path, "--task", "lm"], lines, 200_000, "probabilities", {})


def translator(data: Path) -> Subject:
    lines = (data / "cmudict" / "cmudict.dict").read_text(encoding="utf-8").splitlines()
    pairs = [line.partition("#")[0].strip().replace(" ", "\t", 1) for line in lines]
    _lines(path := FOLDER / "subject-translator.tsv", pairs[::2])
    words = [pair.partition("\t")[0] for pair in pairs[1::20]]
    return Subject([path, "--task", "seq2seq"], words, 30_000, "translate", {"records.txt": _lines})


SUBJECTS = {
    each.__name__: each
    for each in (characters, linear, words, table, sound, measurements, genes, documents, language, translator)
}


def _cut(whole: Any, length: int) -> Records:
    return [whole[start : start + length] for start in range(0, len(whole), length)]


def _sentences(path: Path, column: int) -> list[list[str]]:
    blocks = (block.splitlines() for block in path.read_text(encoding="utf-8").split("\n\n") if block.strip())
    return [[line.split("\t")[column] for line in lines if "\t" in line] for lines in blocks]


def _lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")


def _text(path: Path, records: Records) -> None:
    path.write_text(joined(records), encoding="utf-8")


def _texts(path: Path, records: Records) -> None:
    _lines(path, (json.dumps({"text": text}, ensure_ascii=False) for text in records))


def _token_lists(path: Path, records: Records) -> None:
    _lines(path, (json.dumps({"tokens": tokens}, ensure_ascii=False) for tokens in records))


def _conll(path: Path, records: Records) -> None:
    _lines(path, ("".join(f"{token}\tO\n" for token in tokens) for tokens in records))


def _conllu(path: Path, records: Records) -> None:
    _lines(path, (f"# text = {text}\n1\t{text}" + "\t_" * 8 + "\n" for text in records))


def _genbank(path: Path, records: Records) -> None:
    SeqIO.write(SeqRecord(Seq(joined(records)), "sequence", annotations={"molecule_type": "DNA"}), path, "genbank")


def _edf(path: Path, records: Records) -> None:
    edfio.Edf([edfio.EdfSignal(joined(records)[:, 0].astype(float), 500, label="ii")]).write(path)


def _fasta(path: Path, records: Records) -> None:
    _lines(path, [">sequence", *_cut(joined(records), 60)])


def _csv(path: Path, records: Records) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["ii"], *joined(records).astype(float).round(4).tolist()])


def _parquet(path: Path, records: Records) -> None:
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"ii": joined(records)[:, 0]}), path)


def _npy(path: Path, records: Records) -> None:
    np.save(path, joined(records))


def _wav(path: Path, records: Records) -> None:
    import soundfile

    soundfile.write(path, joined(records), 1000, "PCM_16")
