"""Toy data, and plain NumPy versions of what the package does quickly."""

import itertools
import json
import subprocess
import sys

import numpy as np
import safetensors.numpy

from longrnn import Document, Span
from longrnn.config import Reading
from longrnn.data.read import read_labelled

TINY = {"hidden_size": 12, "embed_size": 5, "ngrams": 1, "batch_size": 4, "bptt": 16}


def flags(settings):
    return [text for name, value in settings.items() for text in (f"--{name.replace('_', '-')}", str(value))]


def toy_documents(count, seed=0, words=(1, 12)):
    """Words, among which numbers, names and quotations are labelled."""
    rng, documents = np.random.default_rng(seed), []
    for number in range(count):
        text, spans = "", []
        for _ in range(rng.integers(*words)):
            letters = "".join(rng.choice(list("abcdef"), rng.integers(1, 6)))
            choices = [(letters, None), (letters, None), (str(rng.integers(999)), "NUM"), ("X" + letters, "NAME")]
            word, label = [*choices, (f"<{letters} {letters}>", "QUOTE")][rng.integers(5)]
            if label:
                spans.append(Span(len(text), len(text) + len(word), label))
            text += word + " "
        documents.append(Document(text, spans, id=f"d{number}"))
    return documents


def toy_text(length, seed=0):
    return toy_documents(1, seed, (length // 2 + 1, length // 2 + 2))[0].content[:length]


def record(document):
    spans = [{"start": s.start, "end": s.end, "label": s.label} for s in document.spans or ()]
    return {"id": document.id, "text": document.content} | ({} if document.spans is None else {"spans": spans})


def write_jsonl(path, documents):
    path.write_text("".join(json.dumps(record(document)) + "\n" for document in documents))
    return path


def contents(raw):
    """Each document's text or rows, and its spans."""
    spans, found = [span for level in raw.levels for span in level.read().tolist()], []
    for a, b in itertools.pairwise(raw.offsets.read().tolist()):
        content = raw.content.read(a, b).tolist() if raw.features else "".join(raw.read(a, b))
        found.append((content, [Span(s - a, e - a, raw.labels[n]) for s, e, n, _ in spans if a <= s < b]))
    return found


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [folder / name for name in files]


def read_files(folder, files, **reading):
    return read_labelled(write_files(folder, files), Reading.of(**reading))


def run_python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def weights(run):
    return safetensors.numpy.load_file(run / "model" / "model.safetensors")


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def lstm_step(w_in, w_hidden, bias):
    def step(carry, x):
        h, c = carry or (np.zeros(len(w_hidden)),) * 2
        i, f, g, o = np.split(x @ w_in + h @ w_hidden + bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        return (h, c), h

    return step


def layernorm_step(w_in, w_hidden, bias, gate_scale, cell_scale, cell_bias):
    def normal(x):
        return (x - x.mean()) / np.sqrt(x.var() + 1e-5)

    def step(carry, x):
        h, c = carry or (np.zeros(len(w_hidden)),) * 2
        i, f, g, o = np.split(normal(x @ w_in + h @ w_hidden) * gate_scale + bias, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(normal(c) * cell_scale + cell_bias)
        return (h, c), h

    return step


def gru_step(w_in, w_hidden, bias):
    def step(carry, x):
        (h,) = carry or (np.zeros(len(w_hidden)),)
        (xr, xz, xn), (hr, hz, hn) = np.split(x @ w_in + bias, 3), np.split(h @ w_hidden, 3)
        keep = sigmoid(xz + hz)
        h = (1 - keep) * np.tanh(xn + sigmoid(xr + hr) * hn) + keep * h
        return (h,), h

    return step


def whole_pass(layers, inputs):
    """One document `[position, feature]` through layers of one or two step functions."""

    def direction(step, inputs):
        carry, outputs = None, []
        for x in inputs:
            carry, output = step(carry, x)
            outputs.append(output)
        return np.array(outputs)

    for forward, *backward in layers:
        inputs = np.hstack([direction(forward, inputs), *(direction(step, inputs[::-1])[::-1] for step in backward)])
    return inputs


def reference_outputs(run, text):
    """States and probabilities in float64, from nothing but the documented files of an LSTM model."""
    description = json.loads((run / "model" / "model.json").read_text())
    w = {name: array.astype(np.float64) for name, array in weights(run).items()}
    ids = {symbol: index for index, symbol in enumerate(description["alphabet"])}

    def step(n):
        return lstm_step(
            w[f"rnn.weight_ih_{n}"].T, w[f"rnn.weight_hh_{n}"].T, w[f"rnn.bias_ih_{n}"] + w[f"rnn.bias_hh_{n}"]
        )

    sides = ["", "_reverse"][: 1 + description["bidirectional"]]
    layers = [[step(f"l{layer}{side}") for side in sides] for layer in range(description["layers"])]
    states = whole_pass(layers, w["embedding.weight"][[ids.get(symbol, 0) for symbol in text]])
    odds = np.exp(states @ w["head.weight"].T + w["head.bias"])
    return states, odds / odds.sum(1, keepdims=True)
