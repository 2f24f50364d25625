"""The peer of tatoeba.py: an LSTM encoder-decoder of 256 without attention, the size in Keras's own example.

Unlike that example it has embeddings, masks, batches of like length, a reversed source and a cosine schedule by the
clock, which all favour it. Compiling is not timed. It prints a translation of each line of its second argument.
"""

import math
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

MINUTES, HIDDEN, BATCH, RATE = 20, 256, 64, 0.005
LENGTHS = (20, 28, 36, 44, 56, 72, 128, 352)
PADDING, EDGE = 0, 1


def padded(rows: list[list[int]], length: int) -> np.ndarray:
    return np.array([row + [PADDING] * (length - len(row)) for row in rows], np.int32)


def networks(symbols: int) -> tuple[Any, Any, Any]:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras
    from keras import layers

    source, previous = (keras.Input((None,), dtype="int32") for _ in range(2))
    first = layers.LSTM(HIDDEN, return_state=True, go_backwards=True)(
        layers.Embedding(symbols, 64, mask_zero=True)(source)
    )
    embedded, head = layers.Embedding(symbols, 64, mask_zero=True)(previous), layers.Dense(symbols)
    lstm, carry = layers.LSTM(HIDDEN, return_sequences=True, return_state=True), [keras.Input((HIDDEN,)) for _ in "hc"]
    whole = keras.Model([source, previous], head(lstm(embedded, initial_state=first[1:])[0]))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=PADDING)
    whole.compile(keras.optimizers.Adam(RATE, global_clipnorm=1), loss, jit_compile=True)
    outputs, *leaving = lstm(embedded, initial_state=carry)
    return whole, keras.Model(source, first[1:]), keras.Model([previous, *carry], [head(outputs), *leaving])


def fit(whole: Any, pairs: list[list[list[int]]]) -> None:
    rng, sizes = np.random.default_rng(0), np.searchsorted(LENGTHS, [max(len(s), len(t) + 1) for s, t in pairs])
    buckets = [[pairs[n] for n in np.flatnonzero(sizes == size)] for size in range(len(LENGTHS))]
    sources = [padded([s for s, _ in bucket], max(len(s) for s, _ in bucket)) for bucket in buckets]
    targets = [padded([[EDGE, *t, EDGE] for _, t in b], length + 1) for b, length in zip(buckets, LENGTHS, strict=True)]

    def step(bucket: int, rows: np.ndarray) -> None:
        target = targets[bucket][rows]
        whole.train_on_batch([sources[bucket][rows], target[:, :-1] * (target[:, 1:] != PADDING)], target[:, 1:])

    for bucket in range(len(buckets)):
        step(bucket, np.arange(BATCH) % len(buckets[bucket]))
    start = time.monotonic()
    while True:
        orders = [np.resize(rng.permutation(len(b)), (math.ceil(len(b) / BATCH), BATCH)) for b in buckets]
        batches = [(bucket, rows) for bucket, order in enumerate(orders) for rows in order]
        for number in rng.permutation(len(batches)):
            if (done := (time.monotonic() - start) / 60 / MINUTES) >= 1:
                return
            whole.optimizer.learning_rate = RATE * (0.505 + 0.495 * math.cos(math.pi * done))
            step(*batches[number])


def main(training: Path, test: Path) -> None:
    text, lines = training.read_text(encoding="utf-8"), test.read_text(encoding="utf-8").splitlines()
    symbols = ["", "", *sorted(set(text) - set("\t\n"))]
    ids = {symbol: id for id, symbol in enumerate(symbols)}
    whole, encoder, decoder = networks(len(symbols))
    fit(whole, [[[ids[c] for c in side] for side in line.split("\t")] for line in text.split("\n") if line])

    carry = encoder.predict_on_batch(
        padded([[ids[c] for c in line if c in ids] for line in lines], max(map(len, lines)))
    )
    found, limits = [np.full(len(lines), EDGE)], np.array([2 * len(line) + 10 for line in lines])
    going = np.ones(len(lines), bool)
    while going.any():
        logits, *carry = decoder.predict_on_batch([found[-1][:, None], *carry])
        found.append(np.where(going, EDGE + logits[:, 0, EDGE:].argmax(1), EDGE))
        going &= (found[-1] != EDGE) & (len(found) <= limits)
    for translation in np.transpose(found).tolist():
        print("".join(symbols[id] for id in translation))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
