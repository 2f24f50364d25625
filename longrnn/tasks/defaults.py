"""A run's settings in full: those given, over those of the model that it starts from, over its task's defaults."""

from pathlib import Path
from typing import Any

from longrnn import registry
from longrnn.config import Config, unused_settings
from longrnn.data.raw.corpus import RawCorpus
from longrnn.data.summary import count_documents
from longrnn.errors import LongRNNError, quote
from longrnn.files.vectors import vector_width
from longrnn.own_code import BUILT_IN_ONLY
from longrnn.settings import Values, flag
from longrnn.storage.model_folder import Stored
from longrnn.tasks.base import Raw, Task, task_of

_SHAPE = ("hidden_size", "layers", "embed_size", "ngrams", "cell", "stride", "spectrum")
"""The settings that any earlier model's weights decide."""
_SHAPE_WITHIN_A_TASK = ("bidirectional", "tie_embeddings", "pooling")
_LOOKAHEAD = 32
"""Four passes, which an accelerator runs side by side."""
_STEPS_OF_BPTT = 128
_OF_GATED_CELLS = ("forget_bias", "weight_dropout")
_LEAST_LINEAR_LAYERS = 2


def resolve(given: Values, base: Stored | None, data: Raw | None = None) -> Config:
    """Fill in the defaults and check the result. Without the raw training `data`, it serves only to read that."""
    plain = Config.of(given)
    task = task_of(plain)
    entry = plain.task
    settings = (_inherited(task, plain, given, base) if base else {}) | dict(given)
    if path := plain.start.vectors:
        width = vector_width(Path(path))
        if settings.setdefault("embed_size", width) != width:
            raise LongRNNError(f"--embed-size is {settings['embed_size']}, but {path} has vectors of {width}. Drop it.")
        if (
            "vocab_size" not in entry.unused
        ):  # a vocabulary is of words if its vectors are, and a tagger looks at its text
            settings.setdefault("unit", "word")
    if settings.get("encoding") is None:
        settings.pop("encoding", None)
    usual = dict(task.defaults(Config.of(settings), given, data))
    if base and base.task == plain.data.task:
        usual["lr"] = usual.get("lr", Config().optimiser.lr) / 3
        usual["crf"] = base.architecture.crf
    if (stride := (usual | settings).get("stride", 1)) > 1 and not settings.get("batch_tokens"):
        usual.setdefault("bptt", _STEPS_OF_BPTT * stride)
    if "lookahead" not in entry.unused:
        usual.setdefault("lookahead", _LOOKAHEAD)
    if plain.own.network:
        usual.pop("weight_dropout", None)  # the network's own dropout is the user's to choose
    if (usual | settings).get("cell") in registry.LINEAR_CELLS:
        usual = _for_linear_cells(usual, given, data)
    if plain.own.loss or (usual | settings).get("crf"):
        usual.pop("label_smoothing", None)
    config = Config.of(usual | settings)
    _check(task, config)
    if plain.own.network and data is not None:
        _check_own_network(config, Config.of(usual), given)
    return config


def _for_linear_cells(usual: Values, given: Values, data: Raw | None) -> dict[str, Any]:
    """Adapt defaults that were chosen for an LSTM. A linear layer's gates see its state only in the layer above."""
    settings = {name: value for name, value in usual.items() if name not in _OF_GATED_CELLS}
    settings["layers"] = max(_LEAST_LINEAR_LAYERS, usual.get("layers", 1))
    if isinstance(data, RawCorpus) and (given.get("bptt") == "full" or given.get("batch_tokens")):
        settings["time_scale"] = max(2, count_documents(data.offsets).lengths["p95"])
    return settings


def _inherited(task: Task, config: Config, given: Values, base: Stored) -> dict[str, Any]:
    """The settings that the earlier model decides. A different value that was given is refused."""
    same_task = base.task == config.data.task
    starts_a_tagger = (base.task, base.encoder.spec.unit) == ("lm", "char") and config.data.task in ("tag", "classify")
    if not (same_task or starts_a_tagger):
        raise LongRNNError(
            f"--init-from {config.start.init_from} is a model for --task {base.task}, and this run is for "
            f"{config.data.task}. A model can start its own task, and a language model of characters can also start a "
            "tagger or a classifier."
        )
    names = _SHAPE + _SHAPE_WITHIN_A_TASK if same_task else _SHAPE
    shape = base.architecture.values()
    fixed = {name: shape[name] for name in names} | dict(task.inherited(base))
    for name, value in fixed.items():
        if name in given and (asked := config.flat()[name]) != value:
            raise LongRNNError(
                f"{flag(name)} is {quote(asked)}, but the model of --init-from has {quote(value)}. Drop it."
            )
    return fixed


def _check(task: Task, config: Config) -> None:
    name = config.data.task
    settings = config.flat()
    usual = Config().flat()
    for unused in unused_settings(name, pooling=config.model.pooling):
        if settings[unused] != usual[unused]:
            value = quote(settings[unused])
            raise LongRNNError(f"{flag(unused)} is {value}, but --task is {name}, which has no use for it.")
    if config.own.network and config.start.vectors:
        raise LongRNNError("--vectors starts the built-in network's embeddings. Your own network loads its own.")
    if config.own.loss and config.model.label_smoothing:
        raise LongRNNError("--label-smoothing is part of the built-in loss, and this run has your own. Drop it.")
    for gated in _OF_GATED_CELLS if config.model.cell in registry.LINEAR_CELLS else ():
        if settings[gated] != usual[gated]:
            raise LongRNNError(
                f"{flag(gated)} is {settings[gated]}, but --cell is {config.model.cell}, which has no use for it. "
                "--time-scale says how far it remembers at first."
            )
    shape = config.model
    if shape.spectrum and not 1 < shape.stride <= shape.spectrum:
        raise LongRNNError(
            f"--spectrum is {shape.spectrum}, and --stride is {shape.stride}. A spectrum is taken once for each step, "
            "so pass a --stride from 2 up to its size, or --spectrum 0."
        )
    task.check(config)
    if config.own.metrics and not config.task.pairing:
        raise LongRNNError(f"metrics is given, but --task is {name}. Give `metric` a function of its scores.")
    metrics = config.task.metrics
    if config.stopping.metric not in metrics:
        raise LongRNNError(f"--metric is {config.stopping.metric}. For --task {name} use {' or '.join(metrics)}.")


def _check_own_network(config: Config, usual: Config, given: Values) -> None:
    """Refuse a setting that would have no effect. A run's config.toml has them all, at their defaults."""
    for name in BUILT_IN_ONLY:
        value = getattr(config.model, name)
        if name in given and value != getattr(usual.model, name) and not config.start.init_from:
            raise LongRNNError(
                f"{flag(name)} is {quote(value)}, but it describes the built-in network, and this run has your own. "
                "Drop it, and set it in your network."
            )
