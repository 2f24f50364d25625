"""WNUT17's entities, with the frozen states of a pretrained encoder beside each word, and without.

    python -m experiments.text.pretrained_features DATA runs/wnut --minutes 1

It downloads the encoder from Hugging Face. The dev part chooses the best step.
"""

import argparse
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path

import longrnn

_FILES = ("wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated")
_BATCH = 32
_LAST_LAYERS = 4


def sentences(path: Path) -> Iterator[longrnn.Document]:
    rows = (line.split() for line in path.read_text(encoding="utf-8").split("\n"))
    for has_words, sentence in itertools.groupby(rows, lambda cells: len(cells) == 2):
        if has_words:
            words, tags = zip(*sentence, strict=True)
            yield longrnn.Document(list(words), target=list(tags))


def with_features(documents: list[longrnn.Document], name: str) -> Iterator[longrnn.Document]:
    """Give each word the mean of the encoder's last layers, over the word's pieces."""
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, add_prefix_space=True)
    encoder = AutoModel.from_pretrained(name).eval()
    documents = sorted(documents, key=lambda document: len(" ".join(document.content)))
    for start in range(0, len(documents), _BATCH):
        batch = documents[start : start + _BATCH]
        pieces = tokenizer(
            [each.content for each in batch], is_split_into_words=True, padding=True, return_tensors="pt"
        )
        with torch.inference_mode():
            states = torch.stack(encoder(**pieces, output_hidden_states=True).hidden_states[-_LAST_LAYERS:]).mean(0)
        for row, document in enumerate(batch):
            owners = torch.tensor([-1 if word is None else word for word in pieces.word_ids(row)])
            is_own = (torch.arange(len(document.content))[:, None] == owners).float()
            yield dataclasses.replace(document, features=is_own @ states[row] / is_own.sum(1, True).clamp(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--encoder", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    plain = [list(sentences(given.data / "wnut17" / name)) for name in _FILES]
    rich = [list(with_features(part, given.encoder)) for part in plain]
    for name, (train, dev, test), seeds in (("features", rich, given.seeds), ("alone", plain, 1)):
        for seed in range(seeds):
            out = given.out / f"{name}-{seed}"
            model = longrnn.train(train, out, valid=dev, unit="word", minutes=given.minutes, seed=seed, quiet=True)
            print(f"{name}, seed {seed}: F1 {model.scores['f1']:.1%} on dev, {model.evaluate(test)['f1']:.1%} on test")


if __name__ == "__main__":
    main()
