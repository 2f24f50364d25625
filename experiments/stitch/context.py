"""Fragments, overlapping windows and stitching, in training and in tagging: errors by position over three seeds.

Labels are given for each position, so that a window's margins can be read without being scored, and so that decoding
favours no way. For genes they are the strand and the place in the codon. All ways learn from as many positions.
"""

import gzip
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import longrnn
from experiments.genomes import genes
from experiments.genomes.gene_files import read_genes
from experiments.jobs import arguments
from experiments.measure import heading, row
from experiments.sources import PLAIN, corpus
from longrnn import Document

LENGTH, TRAINING, SCORED = 128, 1_500_000, 300_000
SETTINGS: dict[str, Any] = {"hidden_size": 64, "dropout": 0, "batch_size": 16, "steps": 2000, "valid_fraction": 0}
MARGINS = {"fragments": 0, "overlapping windows": LENGTH // 2, "stitching": None}


def source_code(part: str, size: int) -> Iterator[Document]:
    for line in corpus(part).read_text(encoding="utf-8").splitlines():
        record = json.loads(line)
        labels = np.full(len(record["text"]), "none", object)
        for span in record["spans"]:
            labels[span["start"] : span["end"]] = span["label"]
        yield Document(record["text"], target=labels.tolist())
        if (size := size - len(labels)) <= 0:
            return


def genome(data: Path, species: str, size: int) -> Document:
    fasta, gff = genes.files(data, species)
    record = gzip.decompress(fasta.read_bytes()).decode().partition(">Chromosome")[2].partition("\n")[2]
    bases, labels = record.replace("\n", "")[:size], np.full(size, "none", object)
    parts = [(end - start, start, end, gene) for gene in read_genes(gff) for start, end in gene.exons]
    for length, start, end, gene in sorted(parts):
        if gene.sequence == "Chromosome" and end <= size:
            places = np.resize([gene.strand + place for place in "123"], length)
            labels[start:end] = places if gene.strand == "+" else places[::-1]
    return Document(bases, target=labels.tolist())


def windows(documents: list[Document], margin: int | None) -> Iterator[Document]:
    for document in documents:
        if margin is None:
            yield document
            continue
        for at in range(0, len(document.content), LENGTH):
            text = document.content[max(0, at - margin) : at + LENGTH + margin]
            target = [None] * min(at, margin) + document.target[at : at + LENGTH]
            yield Document(text, target=target + [None] * (len(text) - len(target)))


def compare(name: str, train: list[Document], dev: list[Document], **settings: Any) -> None:
    ways: dict[str, tuple[int | None, dict[str, Any]]] = {
        "fragments": (None, {"piece_length": LENGTH}),
        "overlapping windows": (LENGTH // 2, {"bptt": "full"}),
        "stitching, pieces of 4 bptt": (None, {"piece_length": 4 * LENGTH}),
        "stitching, pieces of 16 bptt": (None, {"piece_length": 16 * LENGTH}),
    }
    heading(f"{name}: errors, %", "Training \\ tagging", *MARGINS)
    for way, (margin, own) in ways.items():
        errors = []
        for seed in range(3):
            with tempfile.TemporaryDirectory() as run:
                given: dict[str, Any] = (
                    PLAIN | SETTINGS | settings | own | {"seed": seed, "eval_every": SETTINGS["steps"]}
                )
                model = longrnn.train(windows(train, margin), run, quiet=True, **given)
                errors.append([100 - 100 * model.evaluate(windows(dev, m))["accuracy"] for m in MARGINS.values()])
        row(way, *(f"{statistics.mean(e):.2f} ({min(e):.2f}-{max(e):.2f})" for e in zip(*errors, strict=True)))


if __name__ == "__main__":
    data, names = arguments(("code", "genes"))
    if "code" in names:
        compare("Python source", list(source_code("train", TRAINING)), list(source_code("valid", SCORED)))
    if "genes" in names:
        train = [genome(data, species, TRAINING // 3) for species in genes.TRAIN]
        compare("Genes", train, [genome(data, genes.DEV, SCORED)], ngrams=3, crf=False, embed_size=16, forget_bias=3)
