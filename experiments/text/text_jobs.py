"""Twelve jobs made from the public text sets, each with a training, a dev and a test file."""

import gzip
import json
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from experiments.sources import FOLDER, write
from longrnn import Document, Span

PARTS = ("train", "dev", "test")
KEPT_OUT = ("quotations", "french-accents", "chinese-pos")
"""No default was chosen with a look at these."""

_FRENCH_SENTENCES = 30_000
_SENTENCES_IN_A_DOCUMENT = 20


class Job(NamedTuple):
    name: str
    train: Path
    dev: Path
    test: Path
    settings: dict[str, str]
    """Only those that name the task and the label."""

    def tenth(self) -> "Job":
        """The same job with the first tenth of its training sentences or lines."""
        opener = gzip.open if self.train.suffix == ".gz" else open
        with opener(self.train, "rt", encoding="utf-8") as file:
            text = file.read().replace("\n\t\n", "\n\n")
        name = self.train.name.removesuffix(".gz")
        end = "\n\n" if ".conll" in name else "\n"
        records = text.split(end)
        path = _folder() / f"tenth-{name}"
        path.write_text("".join(record + end for record in records[: len(records) // 10]), encoding="utf-8")
        return self._replace(name=f"{self.name}-tenth", train=path)


def jobs(data: Path) -> dict[str, Job]:
    chinese = [data / "ud_chinese_gsd_v1.4" / f"zh-ud-{part}.conllu" for part in PARTS]
    english = [
        data / "ud_english_ewt" / f"en_ewt-ud-{name}" for name in ("train.conllu.gz", "dev.conllu", "test.conllu")
    ]
    wnut = [data / "wnut17" / name for name in ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated")]
    litbank = data / "litbank"
    upos = {"label_column": "upos"}
    files = {
        "chinese-words": (chinese, {}),
        "english-tokens": (english, {}),
        "english-unspaced": (_made("unspaced.jsonl", lambda index, path: write(path, _unspaced(english[index]))), {}),
        "wnut17": (wnut, {}),
        "brands": (_brands(data / "spans_prodigy"), {}),
        "nested-entities": ([litbank / f"{part}.jsonl.gz" for part in PARTS], {"overlaps": "keep"}),
        "shakespeare": (_shakespeare(data / "tinyshakespeare" / "input.txt"), {"task": "lm"}),
        "cmudict": (_dictionary(data / "cmudict" / "cmudict.dict"), {"task": "lm"}),
        "english-pos": (english, upos),
        "quotations": ([litbank / f"quotes_{part}.jsonl.gz" for part in PARTS], {}),
        "french-accents": (_accents(data / "tatoeba_fra_eng" / "fra-eng.zip"), {}),
        "chinese-pos": (chinese, upos),
    }
    return {name: Job(name, paths[0], paths[1], paths[2], settings) for name, (paths, settings) in files.items()}


def _folder() -> Path:
    (folder := FOLDER / "text-jobs").mkdir(parents=True, exist_ok=True)
    return folder


def _made(name: str, make: Callable[[int, Path], object]) -> list[Path]:
    """The three parts' files. `make` gets the index of one that is not there yet, and its path."""
    paths = [_folder() / f"{part}-{name}" for part in PARTS]
    for index, path in enumerate(paths):
        if not path.exists():
            make(index, path)
    return paths


def _of_texts(name: str, texts: list[str]) -> list[Path]:
    return _made(name, lambda index, path: path.write_text(texts[index], encoding="utf-8"))


def _unspaced(treebank: Path) -> Iterator[Document]:
    """Each sentence's words, joined without spaces."""
    opener = gzip.open if treebank.suffix == ".gz" else open
    with opener(treebank, "rt", encoding="utf-8") as file:
        sentences = file.read().strip().split("\n\n")
    for sentence in sentences:
        rows = [line.split("\t") for line in sentence.split("\n")]
        text = ""
        spans = []
        for form in (row[1] for row in rows if row[0].isdigit()):
            spans.append(Span(len(text), len(text) + len(form), "word"))
            text += form
        yield Document(text, spans)


def _brands(folder: Path) -> list[Path]:
    """Every fifth training record is dev."""
    lines = (folder / "fashion_brands_training.jsonl").read_text(encoding="utf-8").splitlines()
    records = [json.dumps({"spans": []} | json.loads(line)) + "\n" for line in lines]
    training = "".join(record for index, record in enumerate(records) if index % 5)
    test = (folder / "fashion_brands_eval.jsonl").read_text(encoding="utf-8")
    return _of_texts("brands.jsonl", [training, "".join(records[::5]), test])


def _shakespeare(path: Path) -> list[Path]:
    """The test is the last tenth, and dev the twentieth before it."""
    text = path.read_text()
    dev = len(text) * 17 // 20
    test = len(text) * 9 // 10
    return _of_texts("shakespeare.txt", [text[:dev], text[dev:test], text[test:]])


def _dictionary(path: Path) -> list[Path]:
    """The lines of a pronouncing dictionary as running text, dealt out in blocks of 100."""
    lines = path.read_text(encoding="utf-8").splitlines(keepends=True)
    blocks = ["".join(lines[first : first + 100]) for first in range(0, len(lines), 100)]
    training = [block for index, block in enumerate(blocks) if index % 40 > 1]
    spread = [block for first in range(10) for block in training[first::10]]  # so that a tenth has every letter
    return _of_texts("cmudict.txt", ["".join(spread), "".join(blocks[::40]), "".join(blocks[1::40])])


def _accents(archive: Path) -> list[Path]:
    """French without its accents, each of which is a span. A fixed shuffle mixes short sentences with long ones."""

    def make(index: int, path: Path) -> None:
        lines = zipfile.ZipFile(archive).read("fra.txt").decode().splitlines()
        by_english = dict(line.split("\t") for line in lines)
        sentences = sorted(set(by_english.values()), key=lambda text: zlib.crc32(text.encode()))[:_FRENCH_SENTENCES]
        tenth = len(sentences) // 10
        own = [sentences[2 * tenth :], sentences[:tenth], sentences[tenth : 2 * tenth]][index]
        size = _SENTENCES_IN_A_DOCUMENT
        write(path, (_without_accents(" ".join(own[first : first + size])) for first in range(0, len(own), size)))

    return _made("accents.jsonl", make)


def _without_accents(text: str) -> Document:
    letters = [unicodedata.normalize("NFD", character) for character in text]
    spans = [Span(at, at + 1, unicodedata.name(letter[1])) for at, letter in enumerate(letters) if len(letter) > 1]
    return Document("".join(letter[0] for letter in letters), spans)
