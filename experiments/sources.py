"""The demo's corpus and models trained on it, made on first use and kept in $LONGRNN_EXPERIMENTS (runs/experiments)."""

import itertools
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from experiments.measure import command
from longrnn import Document, Span
from longrnn.genomes.codes import reverse_complement

FOLDER = Path(os.environ.get("LONGRNN_EXPERIMENTS", "runs/experiments"))
EXAMPLES = Path(__file__).parents[1] / "examples"
PLAIN: dict[str, Any] = {
    **{"ngrams": 1, "embed_size": 32, "hidden_size": 128, "batch_size": 32},
    **{"dropout": 0.1, "weight_dropout": 0.0, "weight_decay": 0.01},
}
"""The defaults for plenty of text. Measurements of speed and memory keep them, however little they read."""
PLAIN_FLAGS = [text for name, value in PLAIN.items() for text in ("--" + name.replace("_", "-"), str(value))]
"""A flag that follows these overrides them."""
MODELS = {
    "1x64": ["--hidden-size", 64, "--dropout", 0, "--steps", 5000, "--eval-every", 5000],
    "2x128": ["--layers", 2, "--steps", 1500, "--eval-every", 1500],
}


def write(path: Path, documents: Iterable[Document]) -> Path:
    partial = path.with_suffix(f".{os.getpid()}.partial")
    with partial.open("w", encoding="utf-8") as file:
        for document in documents:
            spans = [{"start": s.start, "end": s.end, "label": s.label} for s in document.spans or ()]
            file.write(json.dumps({"text": document.content, "spans": spans}) + "\n")
    return partial.replace(path)


def corpus(part: str) -> Path:
    """train, valid or test."""
    if not (path := FOLDER / "stdlib" / f"{part}.jsonl").exists():
        command("demo", "--save-data", path.parent)
    return path


def one_document(length: int, part: str = "valid") -> Document:
    """The part's files joined, and repeated if they are too short."""
    text, spans = "", []
    for line in itertools.cycle(corpus(part).read_text(encoding="utf-8").splitlines()):
        record = json.loads(line)
        spans += [Span(len(text) + s["start"], len(text) + s["end"], s["label"]) for s in record["spans"]]
        text += record["text"]
        if len(text) >= length:
            break
    return Document(text[:length], [span for span in spans if span.end <= length])


def made_up_genome(length: int, seed: int = 0) -> Document:
    """Random bases, with a spliced gene on either strand in every few thousand."""
    rng = np.random.default_rng(seed)
    parts: list[str] = []
    spans: list[Span] = []
    at = 0
    for number in itertools.count(1):
        before = _bases(rng, int(rng.integers(300, 4000)))
        gene, exons = _gene(rng)
        label = "CDS+"
        if rng.integers(2):
            exons = [(len(gene) - end, len(gene) - start) for start, end in reversed(exons)]
            gene = reverse_complement(gene)
            label = "CDS-"
        origin = at + len(before)
        if origin + len(gene) > length:
            break
        spans += [Span(origin + start, origin + end, label, gene=number) for start, end in exons]
        parts += [before, gene]
        at = origin + len(gene)
    return Document("".join(parts) + _bases(rng, length - at), spans, id="chr")


def _gene(rng: np.random.Generator) -> tuple[str, list[tuple[int, int]]]:
    """A gene's bases, and its exons within them. Its codons end in C or G, which sets it apart from the rest."""
    codons = [a + b + c for a in "ACGT" for b in "ACGT" for c in "CG" if a + b + c != "TAG"]
    coding = "ATG" + "".join(rng.choice(codons, rng.integers(150, 600))) + "TAA"
    cuts = np.sort(rng.choice(np.arange(50, len(coding) - 50, 50), rng.integers(5), replace=False))
    bases = ""
    exons = []
    for start, end in itertools.pairwise([0, *cuts.tolist(), len(coding)]):
        if start:
            bases += f"GTAAGT{_bases(rng, int(rng.integers(50, 400)))}TTTCAG"
        exons.append((len(bases), len(bases) + end - start))
        bases += coding[start:end]
    return bases, exons


def _bases(rng: np.random.Generator, length: int) -> str:
    return rng.choice(np.frombuffer(b"ACGT", np.uint8), length).tobytes().decode()


def model(name: str) -> Path:
    command("train", corpus("train"), "--valid", corpus("valid"), "--out", FOLDER / name, *PLAIN_FLAGS, *MODELS[name])
    return FOLDER / name
