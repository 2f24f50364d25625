"""The defaults that depend on the task, the data or the model that a run starts from, and what each task refuses."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from longrnn.config import Config, flag
from longrnn.encoders.features import Scaler
from longrnn.encoders.vocabulary import Vocabulary
from longrnn.errors import LongRNNError, quote
from longrnn.formats.vectors import vector_width
from longrnn.raw.corpus import RawCorpus
from longrnn.storage.model_folder import Stored

_LARGE_ALPHABET = 1000
"""With so many characters, each is nearly a word, and pairs of them are the vocabulary."""

_LABELLING = ("overlaps", "gff_type", "bed_names", "label_column", "document_column", "feature_columns", "keep_case")
_UNUSED = {
    "tag": ("unit", "target_unit", "vocab_size", "max_length", "tie_embeddings"),
    "lm": ("target_unit", "max_length", *_LABELLING),
    "seq2seq": ("ngrams", "window", "lookahead", *_LABELLING),
}
_METRICS = {
    "tag": ("f1", "macro_f1", "accuracy", "loss"),
    "lm": ("loss", "accuracy"),
    "seq2seq": ("loss", "accuracy", "exact_match", "chrf"),
}


def resolve(given: Mapping[str, Any], base: Stored | None, data: Any = None) -> Config:
    """Without `data`, the settings are only those needed to read it."""
    plain = Config.of(given)
    task, fixed = plain.data.task, _inherited(plain, base) if base else {}
    for name, value in fixed.items():
        if name in given and (asked := plain.flat()[name]) != value:
            raise LongRNNError(
                f"{flag(name)} is {quote(asked)}, but the model of --init-from has {quote(value)}. Drop it."
            )
    settings = fixed | dict(given)
    if path := plain.start.vectors:
        width = vector_width(Path(path))
        if settings.setdefault("embed_size", width) != width:
            raise LongRNNError(f"--embed-size is {settings['embed_size']}, but {path} has vectors of {width}. Drop it.")
        settings.setdefault("unit", "char" if task == "tag" else "word")
    if (task, settings.get("unit")) == ("lm", "byte") and settings.get("encoding") is None:
        settings["encoding"] = "bytes"
    usual = {"tag": _for_tagging, "lm": _for_language, "seq2seq": _for_pairs}[task](Config.of(settings), given, data)
    if base and base.task == task:
        usual |= {"lr": usual.get("lr", plain.optimiser.lr) / 3}
    return _checked(Config.of(usual | settings))


def _for_tagging(config: Config, given: Mapping[str, Any], data: RawCorpus | None) -> dict[str, Any]:
    if data is None:
        return {}
    if data.features:
        return {"hidden_size": 32, "metric": "loss"}
    if data.scheme == "genes":
        shape = {"hidden_size": 64, "ngrams": 3, "embed_size": 16, "dropout": 0.0, "forget_bias": 3.0}
        return shape | {"batch_size": 16, "metric": "accuracy"}
    if len(np.unique(data.content.read(0, 1 << 20))) > _LARGE_ALPHABET:
        shape = {"hidden_size": 96, "ngrams": 2, "embed_size": 64, "batch_size": 16}
        return shape | {"dropout": 0.5, "weight_dropout": 0.3, "weight_decay": 0.1, "label_smoothing": 0.05}
    if data.scheme == "tokens":
        return {"hidden_size": 64, "batch_size": 16, "metric": "macro_f1"}
    return {}


def _for_language(config: Config, given: Mapping[str, Any], data: Any) -> dict[str, Any]:
    usual = {"bidirectional": False, "metric": "loss", "hidden_size": 384, "embed_size": 64, "weight_dropout": 0.2}
    if config.data.unit == "word":
        usual |= {"hidden_size": 256, "embed_size": 128, "tie_embeddings": True, "dropout": 0.3, "weight_dropout": 0.3}
        usual |= {"lr": 0.007, "weight_decay": 0.2}
    else:  # the next character depends most on the last few, which cells that start out forgetful learn far sooner
        usual |= {"forget_bias": -2.0, "weight_decay": 0.15}
    if config.batches.bptt != "full":
        bptt = given.get("bptt") or (32 if config.data.unit == "word" else 64)
        usual |= {"bptt": bptt, "piece_length": 32 * bptt}
    return usual


def _for_pairs(config: Config, given: Mapping[str, Any], data: Any) -> dict[str, Any]:
    if config.batches.bptt != "full" and (given.get("bptt") or given.get("piece_length")):
        raise LongRNNError("--task seq2seq takes whole pairs, so --bptt and --piece-length do not apply. Drop them.")
    usual = {"bptt": "full", "metric": "loss", "layers": 2, "embed_size": 64, "tie_embeddings": True}
    usual |= {"label_smoothing": 0.1, "lr": 0.004, "warmup_steps": 100}
    return usual | ({} if "batch_size" in given else {"batch_tokens": 1024})


def _inherited(config: Config, base: Stored) -> dict[str, Any]:
    """The settings that the earlier model's weights decide."""
    task, names = config.data.task, ["hidden_size", "layers", "embed_size", "ngrams", "cell"]
    if base.task == task:
        names += ["bidirectional", "tie_embeddings"]
    elif (base.task, task, getattr(base.encoder, "unit", None)) != ("lm", "tag", "char"):
        raise LongRNNError(
            f"--init-from {config.start.init_from} is a model for --task {base.task}, and this run is for {task}. "
            "A model can start its own task, and a language model of characters can also start a tagger."
        )
    settings = {name: value for name, value in dataclasses.asdict(base.architecture).items() if name in names}
    if isinstance(base.encoder, Scaler):
        settings["feature_columns"] = base.encoder.names
    if isinstance(base.encoder, Vocabulary):
        settings["unit"] = base.encoder.unit
    if isinstance(base.scheme, Vocabulary) and task == "seq2seq":
        settings["target_unit"] = base.scheme.unit
    return settings


def _checked(config: Config) -> Config:
    task, settings, usual = config.data.task, config.flat(), Config().flat()
    for name in _UNUSED[task]:
        if settings[name] != usual[name]:
            raise LongRNNError(
                f"{flag(name)} is {quote(settings[name])}, but --task is {task}, which has no use for it."
            )
    if task == "lm" and config.model.bidirectional:
        raise LongRNNError("--bidirectional would let a language model see the symbol that it is to predict. Drop it.")
    if config.stopping.metric not in _METRICS[task]:
        raise LongRNNError(
            f"--metric is {config.stopping.metric}. For --task {task} use {' or '.join(_METRICS[task])}."
        )
    return config
