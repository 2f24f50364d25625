"""The same network and update in PyTorch, Keras and Flax. Their batches are in memory already."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from experiments.measure import Trial, timed
from experiments.speed.ours import CLASSES, DROPOUT, EMBED, IDS, Work

OVERLAPPING = 256
"""The positions of a window, of which the middle half is used."""
_REPLAYS = 10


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


def _torch_step(work: Work, net: Any, optimiser: Any, autocast: Any) -> Callable[[], Any]:
    """One update, which gives its loss without waiting for it. `autocast` is the dtype of products, or None."""
    import torch

    device = net.head.weight.device
    ids, targets = (torch.tensor(array.T.copy(), device=device) for array in _batch(work))

    def step() -> Any:
        optimiser.zero_grad()
        # A graph cannot hold autocast's cache, which would save nothing: each weight is used once.
        with torch.autocast(device.type, autocast, enabled=autocast is not None, cache_enabled=False):
            logits = net.head(torch.nn.functional.dropout(net.rnn(net.embedding(ids))[0], DROPOUT))
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1)
        optimiser.step()
        return loss.detach()

    return step


def torch_training(work: Work, precision: str = "float32") -> Trial:
    """With `autocast`, products are in bfloat16. With `bfloat16` the weights are too, which saves converting them."""
    import torch

    net = torch_network(work).to(torch.bfloat16 if precision == "bfloat16" else torch.float32)
    optimiser = torch.optim.AdamW(net.parameters(), fused=True)
    step = _torch_step(work, net, optimiser, torch.bfloat16 if precision == "autocast" else None)
    return lambda: timed(lambda: [step() for _ in range(work.steps)][-1].item())() / work.steps


def torch_graphed_training(work: Work, *, autocast: bool) -> Trial:
    """The whole update in float16 as one CUDA graph, without scaling the loss. Without a GPU it is the plain update.

    With `autocast` the weights are kept in float32. Without, they are in float16 too, which saves converting them.
    """
    import torch

    if not torch.cuda.is_available():
        return torch_training(work)
    net = torch_network(work).to(torch.float32 if autocast else torch.float16)
    net.rnn.flatten_parameters()
    optimiser = torch.optim.AdamW(net.parameters(), eps=1e-4, fused=True, capturable=True)  # 1e-8 is 0 in float16
    step = _torch_step(work, net, optimiser, torch.float16 if autocast else None)

    warming_up = torch.cuda.Stream()
    warming_up.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warming_up):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    optimiser.zero_grad()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()

    def replay(recorded: object) -> None:
        """`recorded` keeps alive the weights, moments and batch, whose addresses the graph holds."""
        for _ in range(_REPLAYS):
            graph.replay()
        torch.cuda.synchronize()

    return lambda: timed(lambda: replay(step))() / _REPLAYS


def keras_training(work: Work, policy: str = "float32") -> Trial:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    keras.config.set_dtype_policy(policy)
    layers = [keras.Input((work.length,), dtype="int32"), keras.layers.Embedding(IDS, EMBED)]
    for _ in range(work.layers):
        rnn = (keras.layers.GRU if work.cell == "gru" else keras.layers.LSTM)(work.hidden, return_sequences=True)
        layers += [keras.layers.Bidirectional(rnn) if work.bidirectional else rnn, keras.layers.Dropout(DROPOUT)]
    model = keras.Sequential([*layers, keras.layers.Dense(CLASSES)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.AdamW(global_clipnorm=1), loss, jit_compile=True)
    ids, targets = (np.tile(array, (work.steps, 1)) for array in _batch(work))
    return lambda: timed(lambda: model.fit(ids, targets, work.lanes, shuffle=False, verbose=0))() / work.steps


def flax_training(work: Work, dtype: str = "float32") -> Trial:
    import flax.linen as nn
    import jax
    import optax

    class Tagger(nn.Module):
        @nn.compact
        def __call__(self, ids: Any) -> Any:
            values = nn.Embed(IDS, EMBED)(ids)
            for _ in range(work.layers):
                cell = nn.GRUCell if work.cell == "gru" else nn.OptimizedLSTMCell
                one, other = (nn.RNN(cell(work.hidden, dtype=dtype)) for _ in range(2))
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
            return _in_windows(net, ids, window, 1024 if ids.is_cuda else 64, lambda logits: logits.softmax(-1))

    return probabilities


def torch_tagging_in_windows(length: int, output: str, dtype: str, windows_at_once: int) -> Trial:
    """2 x 128 from ids on the host to classes or probabilities on the host. Its weights do not affect its time."""
    import torch

    torch.backends.cudnn.allow_tf32 = False  # as longrnn tags
    net = torch_network(Work(128, 2, True)).eval()
    device = net.head.weight.device
    if device.type == "cuda":
        net.to(getattr(torch, dtype)).rnn.flatten_parameters()
    ids = torch.randint(IDS, (length,), dtype=torch.uint8)

    def finish(logits: Any) -> Any:
        return logits.argmax(-1).byte() if output == "classes" else logits.softmax(-1, dtype=torch.float32)

    def tag() -> np.ndarray:
        with torch.inference_mode():
            return _in_windows(net, ids.to(device).int(), OVERLAPPING, windows_at_once, finish)

    return timed(tag)


def _in_windows(net: Any, ids: Any, window: int, windows_at_once: int, finish: Callable[[Any], Any]) -> np.ndarray:
    """Give what `finish` makes of the logits, from the middles of half-overlapping windows."""
    import torch

    margin = window // 4
    windows = torch.nn.functional.pad(ids, (margin, window)).unfold(0, window, window // 2)
    parts = []
    for batch in windows.split(windows_at_once):
        states = net.rnn(net.embedding(batch.T))[0][margin:-margin]
        parts.append(finish(net.head(states)).transpose(0, 1).flatten(0, 1))
    return torch.cat(parts)[: len(ids)].cpu().numpy()
