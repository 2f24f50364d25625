"""The parts of a run that a script gives as code, and not as plain settings. No code is ever stored."""

import dataclasses
import functools
import inspect
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, runtime_checkable

from longrnn.errors import LongRNNError, quote

Row = dict[str, Any]
"""A row of metrics.jsonl."""
Scores = dict[str, Any]
"""Validation scores by name."""
Callback = Callable[[Row], object]
Metric = Callable[[Scores], float]
Metrics = Mapping[str, Callable[[Any, Any], float]]
"""Functions of the validation data's targets and the model's outputs for them, by the names of their scores."""
Schedule = Callable[[int], Any]
"""Gives the learning rate of a step, counted from 0, as a number or a scalar array."""

OWN_METRIC = "metric"
"""The name that the value of a metric function has among the scores."""

BUILT_IN_ONLY = (
    "hidden_size",
    "layers",
    "embed_size",
    "cell",
    "dropout",
    "forget_bias",
    "time_scale",
    "pooling",
    "spectrum",
    "bidirectional",
    "tie_embeddings",
)
"""The settings that describe the built-in network, and say nothing to one's own."""

_ALSO_PLAIN = ("optimizer", "lr", "metric")
"""These keywords take a name or a number too, which is an ordinary setting."""
_RATE_SETTINGS = ("warmup_steps", "decay_steps")


class StopTraining(Exception):
    """Raised by a callback to end training cleanly: `train` saves the run and returns its best model.

    A message, if there is one, is shown as the reason. Training again in the same folder goes on from that step.
    """


@runtime_checkable
class Transformation(Protocol):
    """An optax gradient transformation, or anything else that has its two functions."""

    @property
    def init(self) -> Callable[..., Any]: ...

    @property
    def update(self) -> Callable[..., Any]: ...


@dataclass(frozen=True)
class OwnCode:
    """The code that a script has passed to `longrnn.train`.

    Each field has the name of its keyword, and is None or empty if the built-in part is used.
    """

    network: Callable[..., Any] | None = None
    loss: Callable[[Any, Any], Any] | None = None
    optimizer: Transformation | Callable[[Any], Transformation] | None = None
    """An optax transformation, or a function that makes one from the learning rate."""
    lr: Schedule | None = None
    metric: Metric | None = None
    metrics: Metrics = field(default_factory=dict)
    callbacks: Sequence[Callback] = ()
    network_args: Mapping[str, Any] = field(default_factory=dict)
    """The keywords that `network` is called with, as JSON gives them back. They are the only part that is stored."""

    def __post_init__(self) -> None:
        for name in ("network", "loss"):
            if (value := getattr(self, name)) is not None and not callable(value):
                raise LongRNNError(f"{name} is {quote(value)}. It must be a class or a function.")
        if self.callbacks is None:
            object.__setattr__(self, "callbacks", ())
        if not (isinstance(self.callbacks, list | tuple) and all(map(callable, self.callbacks))):
            raise LongRNNError(f"callbacks is {quote(self.callbacks)}. It must be a list of functions, like [print].")
        object.__setattr__(self, "metrics", checked_metrics(self.metrics))
        object.__setattr__(self, "network_args", _as_stored(self.network_args or {}))
        if self.network_args and self.network is None:
            raise LongRNNError(f"network_args is {quote(self.network_args)}, but there is no network. Give yours.")
        object.__setattr__(self, "network", with_arguments(self.network, self.network_args))

    @classmethod
    def take_from(cls, settings: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Divide the keywords of `longrnn.train` into code and plain settings."""
        names = {spec.name for spec in dataclasses.fields(cls)}
        code = {name: value for name, value in settings.items() if name in names and _is_code(name, value)}
        if isinstance(chosen := settings.get("metric"), str) and chosen in checked_metrics(code.get("metrics")):
            code["metric"] = _score_named(chosen)
        return cls(**code), {name: value for name, value in settings.items() if name not in code}

    def identity(self) -> dict[str, dict[str, str] | None]:
        """Name the parts that change what is learned. A resumed run must have the same.

        An optimiser and a schedule have no telling name, so checkpoints hold their fingerprints too.
        """
        parts = {"network": self.network, "loss function": self.loss}
        named = {part: code and {"name": name_of(code)} for part, code in parts.items()}
        named["network_args"] = {"name": json.dumps(self.network_args, sort_keys=True)} if self.network_args else None
        nameless = {"optimiser": self.optimizer, "schedule": self.lr}
        return named | {part: None if code is None else {"name": "your own"} for part, code in nameless.items()}

    def replaced_settings(self) -> list[str]:
        """Name the plain settings whose values mean nothing, because code has taken their place."""
        given = [name for name in _ALSO_PLAIN if getattr(self, name) is not None]
        return list(dict.fromkeys([*given, *self._unused()]))

    def refuse_unused(self, given: Mapping[str, Any]) -> None:
        """Refuse a setting that the user has given, and that this code would leave without effect."""
        for name, remedy in self._unused().items():
            if given.get(name) is not None:
                value = "a schedule" if callable(given[name]) else quote(given[name])
                raise LongRNNError(f"{name} is {value}, but {remedy}")

    def _unused(self) -> dict[str, str]:
        """Give the settings that have no effect, each with the reason and the remedy."""
        unused: dict[str, str] = {}
        if self.lr is not None:
            unused |= dict.fromkeys(_RATE_SETTINGS, "your schedule gives the rate of every step. Make it part of that.")
        if isinstance(self.optimizer, Transformation):
            remedy = (
                "your optimizer has a learning rate of its own. Set it there, or pass the function that makes the "
                "optimiser, as in optimizer=optax.lion, which is then given the rate of each step."
            )
            unused |= dict.fromkeys(("lr", *_RATE_SETTINGS), remedy)
        if self.optimizer is not None:
            unused["weight_decay"] = "only the built-in optimisers use that. Drop it, and set it in your optimizer."
        return unused


def name_of(code: Callable[..., Any]) -> str:
    """Name a class or a function without its module, which is `__main__` in one script only."""
    if isinstance(code, functools.partial):
        return name_of(code.func)
    return getattr(code, "__name__", type(code).__name__)


def with_arguments(network: Callable[..., Any] | None, arguments: Mapping[str, Any]) -> Callable[..., Any] | None:
    """Give what makes a network with these keywords, and refuse one that it does not take."""
    if network is None or not arguments:
        return network
    try:
        inspect.signature(network.__init__ if inspect.isclass(network) else network).bind_partial(**arguments)
    except TypeError as error:
        raise LongRNNError(f"network_args is {quote(arguments)}, and {name_of(network)} {error}.") from None
    return functools.partial(network, **arguments)


def checked_metrics(metrics: object) -> Metrics:
    """Refuse anything but functions by their names."""
    if metrics is None:
        return {}
    if not (
        isinstance(metrics, Mapping) and all(isinstance(name, str) and callable(metrics[name]) for name in metrics)
    ):
        raise LongRNNError(f"metrics is {quote(metrics)}. Give functions by their names, like {{'auc': auc}}.")
    return metrics


def _score_named(name: str) -> Metric:
    """Make the metric that is one of the scores. A best model from before that was measured ranks worst."""

    def score(scores: Scores) -> float:
        return scores.get(name, math.nan)

    score.__name__ = name
    return score


def _as_stored(arguments: object) -> dict[str, Any]:
    """Give keywords as they will be read back, so that a loaded network gets what the trained one did."""
    try:
        stored = json.loads(json.dumps(arguments, allow_nan=False, default=lambda value: value.tolist()))
    except (AttributeError, TypeError, ValueError):
        stored = None
    if not isinstance(stored, dict):
        raise LongRNNError(
            f"network_args is {quote(arguments)}. It is stored, so it must be a dict of finite numbers, text, lists "
            "and dicts. Pass other keywords with functools.partial."
        )
    return stored


def _is_code(name: str, value: Any) -> bool:
    return name not in _ALSO_PLAIN or callable(value) or (name == "optimizer" and isinstance(value, Transformation))
