"""The same network and update in PyTorch, Keras and Flax. Their batches are in memory already."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from measure import Trial, timed
from ours import CLASSES, DROPOUT, EMBED, IDS, Work
from sources import one_document


def _batch(work: Work) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.integers(size, size=(work.lanes, work.length)) for size in (IDS, CLASSES)]


def torch_network(work: Work, ids: int = IDS, classes: int = CLASSES) -> Any:
    import torch

    between = DROPOUT if work.layers > 1 else 0
    kind = torch.nn.GRU if work.cell == "gru" else torch.nn.LSTM
    rnn = kind(EMBED, work.hidden, work.layers, dropout=between, bidirectional=work.bidirectional)
    head = torch.nn.Linear(work.hidden * (1 + work.bidirectional), classes)
    layers = torch.nn.ModuleDict({"embedding": torch.nn.Embedding(ids, EMBED), "rnn": rnn, "head": head})
    return layers.to("cuda" if torch.cuda.is_available() else "cpu")


def torch_training(work: Work, bfloat16: bool = False) -> Trial:
    import torch

    net = torch_network(work)
    device, optimiser = net.head.weight.device, torch.optim.AdamW(net.parameters(), fused=True)
    ids, targets = (torch.tensor(array.T.copy(), device=device) for array in _batch(work))

    def steps() -> float:
        for _ in range(work.steps):
            optimiser.zero_grad()
            with torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
                logits = net.head(torch.nn.functional.dropout(net.rnn(net.embedding(ids))[0], DROPOUT))
                loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
            loss.backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), 1)
            optimiser.step()
        return float(loss.item())

    return lambda: timed(steps)() / work.steps


def keras_training(work: Work) -> Trial:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    layers = [keras.Input((work.length,), dtype="int32"), keras.layers.Embedding(IDS, EMBED)]
    for _ in range(work.layers):
        rnn = (keras.layers.GRU if work.cell == "gru" else keras.layers.LSTM)(work.hidden, return_sequences=True)
        layers += [keras.layers.Bidirectional(rnn) if work.bidirectional else rnn, keras.layers.Dropout(DROPOUT)]
    model = keras.Sequential([*layers, keras.layers.Dense(CLASSES)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.AdamW(global_clipnorm=1), loss, jit_compile=True)
    ids, targets = (np.tile(array, (work.steps, 1)) for array in _batch(work))
    return lambda: timed(lambda: model.fit(ids, targets, work.lanes, shuffle=False, verbose=0))() / work.steps


def flax_training(work: Work) -> Trial:
    import flax.linen as nn
    import jax
    import optax

    class Tagger(nn.Module):
        @nn.compact
        def __call__(self, ids: Any) -> Any:
            values = nn.Embed(IDS, EMBED)(ids)
            for _ in range(work.layers):
                cell = nn.GRUCell if work.cell == "gru" else nn.OptimizedLSTMCell
                one, other = (nn.RNN(cell(work.hidden)) for _ in range(2))
                layer = nn.Bidirectional(one, other) if work.bidirectional else one
                values = nn.Dropout(DROPOUT, deterministic=False)(layer(values))
            return nn.Dense(CLASSES)(values)

    (ids, targets), key = _batch(work), jax.random.key(0)
    params, optimiser = Tagger().init(key, ids), optax.chain(optax.clip_by_global_norm(1), optax.adamw(1e-3))

    def step(params: Any, moments: Any, key: Any, ids: Any, targets: Any) -> Any:
        def loss(params: Any) -> Any:
            logits = Tagger().apply(params, ids, rngs={"dropout": key})
            return optax.softmax_cross_entropy_with_integer_labels(logits, targets).mean()

        updates, moments = optimiser.update(jax.grad(loss)(params), moments, params)
        return optax.apply_updates(params, updates), moments, jax.random.fold_in(key, 0)

    state, jitted = [params, optimiser.init(params), key], jax.jit(step, donate_argnums=(0, 1))

    def steps() -> None:
        for _ in range(work.steps):
            state[:] = jitted(*state, ids, targets)
        jax.block_until_ready(state)

    return lambda: timed(steps)() / work.steps


def torch_tagger(run: Path) -> Any:
    """A longrnn model's weights in PyTorch's layers."""
    import safetensors.torch

    about = json.loads((run / "model" / "model.json").read_text())
    work = Work(about["hidden_size"], about["layers"], True)
    net = torch_network(work, len(about["alphabet"]), len(about["classes"]))
    net.eval().load_state_dict(safetensors.torch.load_file(run / "model" / "model.safetensors"))
    return net


def torch_probabilities(run: Path, text: str, window: int | None = None) -> Any:
    """A function that gives them from a longrnn model: in one pass, or from the middles of half-overlapping windows."""
    import torch

    torch.backends.cudnn.allow_tf32 = False  # as longrnn tags
    about = json.loads((run / "model" / "model.json").read_text())
    net = torch_tagger(run)
    known = {symbol: index for index, symbol in enumerate(about["alphabet"])}
    ids = torch.tensor([known.get(symbol, 0) for symbol in text], device=net.head.weight.device)

    def probabilities() -> np.ndarray:
        with torch.inference_mode():
            if window is None:
                return net.head(net.rnn(net.embedding(ids))[0]).softmax(-1).cpu().numpy()
            margin, parts = window // 4, []
            windows = torch.nn.functional.pad(ids, (margin, window)).unfold(0, window, window // 2)
            for batch in windows.split(1024 if ids.is_cuda else 64):
                states = net.rnn(net.embedding(batch.T))[0][margin:-margin]
                parts.append(net.head(states).softmax(-1).transpose(0, 1).flatten(0, 1))
            return torch.cat(parts)[: len(ids)].cpu().numpy()

    return probabilities


def torch_tagging(run: Path, length: int, window: int | None = None) -> Trial:
    return timed(torch_probabilities(run, one_document(length).content, window))
