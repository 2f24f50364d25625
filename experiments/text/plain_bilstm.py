"""The network that a user would write in PyTorch: 2 x 96 with dropout, on random crops, keeping the best on dev.

A tagger reads both ways, and has a softmax over BIOES for each level of spans. A language model reads forwards.
longrnn only reads the files for it, so that both get the same text and the same gold.
"""

import copy
import math
import time
from collections import Counter
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from experiments.text.text_jobs import Job
from longrnn.config import Config
from longrnn.data.read import read_inputs, read_labelled

HIDDEN = 96
EMBEDDING = 64
DROPOUT = 0.3
RATE = 0.005
LANES = 16
CROP = 100
WINDOW = 500
MARGIN = 100
VALIDATIONS = 8
UNKNOWN = 0
EDGE = "<edge>"
BEGIN, INSIDE, END, SINGLE = range(4)

Triple = tuple[int, int, str]


class Text(NamedTuple):
    """All documents end to end, with an edge symbol before each."""

    symbols: list[str]
    levels: list[list[Triple]]


class Result(NamedTuple):
    """Span F1 in percent, or nats a position."""

    dev: float
    test: float


def read(job: Job, part: str) -> Text:
    config = Config.of(job.settings)
    raw = (read_inputs if config.data.task == "lm" else read_labelled)(getattr(job, part), config.reading)
    text = "".join(raw.read(0, raw.positions))
    characters = np.arange(len(text))[:, None] + [0, 1]
    edges = raw.words.read() if config.reading.label_column else characters
    firsts = np.unique(edges[:, 0].searchsorted(raw.offsets.read()[:-1]))
    symbols = np.insert(np.array([text[start:end] for start, end in edges.tolist()], object), firsts, EDGE)
    places = np.arange(len(edges)) + firsts.searchsorted(np.arange(len(edges)), "right")
    levels = []
    for spans in (level.read() for level in raw.levels):
        starts = places[edges[:, 0].searchsorted(spans["start"])]
        ends = places[edges[:, 1].searchsorted(spans["end"])] + 1
        labels = [raw.labels[label] for label in spans["label"]]
        levels.append(list(zip(starts.tolist(), ends.tolist(), labels, strict=True)))
    return Text(symbols.tolist(), levels)


class Network(nn.Module):
    def __init__(self, ids: int, heads: int, classes: int, *, bidirectional: bool) -> None:
        super().__init__()
        self.heads = heads
        self.embedding = nn.Embedding(ids, EMBEDDING)
        self.lstm = nn.LSTM(EMBEDDING, HIDDEN, 2, batch_first=True, dropout=DROPOUT, bidirectional=bidirectional)
        self.dropout = nn.Dropout(DROPOUT)
        self.output = nn.Linear(HIDDEN * (1 + bidirectional), heads * classes)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        states, _ = self.lstm(self.dropout(self.embedding(ids)))
        return self.output(self.dropout(states)).unflatten(-1, (self.heads, -1))

    @torch.no_grad()
    def read_all(self, ids: torch.Tensor) -> torch.Tensor:
        """Give the scores `[position, head, class]`, from windows with margins."""
        self.eval()
        padded = nn.functional.pad(ids, (MARGIN, MARGIN + -len(ids) % WINDOW), value=int(ids[0]))
        windows = padded.unfold(0, WINDOW + 2 * MARGIN, WINDOW)
        scores = torch.cat([self(batch)[:, MARGIN:-MARGIN] for batch in windows.split(LANES)])
        self.train()
        return scores.flatten(0, 1)[: len(ids)]


def classes_of(level: list[Triple], length: int, labels: list[str]) -> np.ndarray:
    classes = np.zeros(length, np.int64)
    for start, end, label in level:
        first = 1 + 4 * labels.index(label)
        classes[start:end] = first + INSIDE
        classes[start] = first + BEGIN
        classes[end - 1] = first + (END if end - start > 1 else SINGLE)
    return classes


def spans_of(classes: np.ndarray, labels: list[str]) -> set[Triple]:
    """A span runs from a Begin to the next End of its label, whatever lies between them."""
    spans = set()
    begun: dict[int, int] = {}
    for at in np.flatnonzero(classes).tolist():
        label, part = divmod(int(classes[at]) - 1, 4)
        if part in (BEGIN, SINGLE):
            begun[label] = at
        if part in (END, SINGLE) and label in begun:
            spans.add((begun.pop(label), at + 1, labels[label]))
    return spans


def seconds() -> float:
    """The processor time that each thread has had, so that a busy machine takes none away."""
    return time.process_time() / torch.get_num_threads()


def train(job: Job, seed: int, minutes: float) -> Result:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    texts = {part: read(job, part) for part in ("train", "dev", "test")}
    counts = Counter(texts["train"].symbols)
    known = {symbol: id for id, symbol in enumerate(counts, 1)}
    ids = {part: torch.tensor([known.get(each, UNKNOWN) for each in text.symbols]) for part, text in texts.items()}
    dropping = torch.tensor([0] + [0.25 / (0.25 + count) for count in counts.values()])
    levels = [level for level in texts["train"].levels if level]
    labels = sorted({label for level in levels for _, _, label in level})
    if levels:
        targets = torch.tensor(np.stack([classes_of(level, len(ids["train"]), labels) for level in levels], 1))
        network = Network(len(known) + 1, len(levels), 1 + 4 * len(labels), bidirectional=True)
    else:
        targets = ids["train"].roll(-1)[:, None]
        network = Network(len(known) + 1, 1, len(known) + 1, bidirectional=False)

    def merit(part: str) -> float:
        scores = network.read_all(ids[part])
        if not levels:
            return -float(nn.functional.cross_entropy(scores[:-1, 0], ids[part][1:]))
        found = set().union(*(spans_of(classes, labels) for classes in scores.argmax(-1).T.numpy()))
        gold = set().union(*texts[part].levels)
        return 200 * len(found & gold) / (len(found) + len(gold))

    optimiser = torch.optim.Adam(network.parameters(), RATE)
    best = -math.inf
    kept = network.state_dict()
    began = seconds()
    for validation in range(1, VALIDATIONS + 1):
        while seconds() - began < 60 * minutes * validation / VALIDATIONS:
            places = torch.randint(len(targets) - CROP, (LANES, 1)) + torch.arange(CROP)
            inputs = ids["train"][places]
            inputs = inputs.masked_fill(torch.rand(inputs.shape) < dropping[inputs], UNKNOWN)
            loss = nn.functional.cross_entropy(network(inputs).flatten(0, 2), targets[places].flatten())
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
        if (latest := merit("dev")) >= best:
            best = latest
            kept = copy.deepcopy(network.state_dict())
    network.load_state_dict(kept)
    return Result(abs(best), abs(merit("test")))
