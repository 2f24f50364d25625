"""The Python entry points. Settings and data are checked first, so that a mistake is reported before JAX loads."""

import contextlib
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from longrnn import fitting
from longrnn import folds as by_folds
from longrnn.config import Inference, InferenceDtype, Kernel, Machine
from longrnn.files.in_memory import Data, as_files
from longrnn.processes import hosts
from longrnn.storage import remote_model
from longrnn.storage.config_file import given_settings
from longrnn.storage.from_torch import Names, convert
from longrnn.system.files import StrPath
from longrnn.system.forks import require_unforked
from longrnn.system.remote import locate
from longrnn.training.progress import Plan
from longrnn.training.signals import passing_on

if TYPE_CHECKING:
    import torch
    from flax import nnx
    from numpy.typing import ArrayLike

    from longrnn.model import Model


def train(
    data: Data,
    out: StrPath,
    *,
    valid: Data | None = None,
    config: StrPath | None = None,
    quiet: bool = False,
    **settings: Any,
) -> "Model":
    """Train a model in the run folder `out`, or resume the run that is there, and give its best model.

    On SIGINT or SIGTERM it saves, calls your program's handler if there is one, and raises a `KeyboardInterrupt`.

    Args:
        data: files, folders, a table of pandas, Polars or Arrow, a Hugging Face dataset, or any iterable of
            `Document`s or of dicts, which is read once.
        out: a new or empty folder, or one that an earlier call with the same data and settings made. It may be
            a URL such as `s3://bucket/run`.
        valid: validation data. By default a seeded part of `data` is held out.
        config: a TOML file of settings, which `settings` override.
        quiet: show no plan and no progress on standard error. Warnings still go to the `longrnn` logger.
        settings: the flags of `longrnn train`, such as `hidden_size=128`, and the code below. No code is stored, so
            pass it again to resume.

    Keyword Args:
        network: a class or a function that is called with `(sizes, rngs=...)`, and gives your own Flax NNX module.
        network_args: further keywords for it, which are stored with the model.
        loss: `loss(scores, targets)`, which gives `[position, lane]`. The trainer weights and sums that.
        optimizer: also an optax transformation, or a function that makes one from the rate, such as `optax.lion`.
        lr: also a schedule, which gives the rate of a step.
        metrics: functions `(targets, probabilities)` of the validation data, by the names that their scores get.
        metric: also one of those names, or a function of the validation scores. Higher is better.
        callbacks: a list of functions, each of which gets every row of metrics.jsonl as a dict. `StopTraining` ends
            the run cleanly. Any other exception is raised from here, once the run is saved.
    """
    require_unforked()
    with passing_on(), contextlib.ExitStack() as copy:
        with as_files(data) as sources, as_files(valid, "validation") as held:
            resolved, cluster = fitting.fit(sources, out, held, given_settings(settings, config), quiet=quiet)
        machine = resolved.machine
        if cluster.count > 1 and isinstance(place := locate(out), Path):
            out = copy.enter_context(hosts.leading_model(cluster, place))
        network = resolved.own.network
        model = load(out, network=network, memory=machine.memory, kernel=machine.kernel, devices=machine.devices)
        weakref.finalize(model, copy.pop_all().close)
    return model


def plan(
    data: Data,
    out: StrPath | None = None,
    *,
    valid: Data | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> Plan:
    """Check the data and plan the memory as `train` would with the same arguments, without writing anything.

    If nothing fits, the plan's `fits` is false and its `advice` names settings that would.
    """
    require_unforked()
    with as_files(data) as sources, as_files(valid, "validation") as held:
        return fitting.plan(sources, out, held, given_settings(settings, config))


def cross_validate(
    data: Data, out: StrPath, folds: int = 5, *, config: StrPath | None = None, quiet: bool = False, **settings: Any
) -> by_folds.CrossValidation:
    """Part the documents, or their groups, into `folds`. Train a model without each fold, and score it on that fold.

    The arguments are those of `train`, and limits such as `minutes` are for each run. The runs are `out/fold-1` and so
    on, and the same call again resumes them. Each chooses its model on a part of its own training data.
    """
    require_unforked()
    with passing_on(), as_files(data) as sources:
        return by_folds.cross_validate(sources, out, folds, given_settings(settings, config), quiet=quiet)


def load(
    path: StrPath,
    *,
    network: "Callable[..., nnx.Module] | None" = None,
    memory: str | int | None = None,
    kernel: Kernel = "auto",
    devices: int | None = None,
    dtype: InferenceDtype = "float32",
    allow_changed_network: bool = False,
    **settings: object,
) -> "Model":
    """Load the model of a run folder or a model folder, at a path or a URL.

    The keywords mean what they mean for `train`. A model that was trained with your own `network` needs it again,
    and refuses one that computes something else, unless you `allow_changed_network`.

    With `dtype="int8"`, the recurrent layers multiply whole numbers on a CPU, which is faster and approximate. Further
    `settings` are for one kind of model, and `longrnn tag --help-all` lists them.
    """
    machine = Machine(memory=memory, kernel=kernel, devices=devices)
    inference = Inference.of(dtype=dtype, **settings)
    from longrnn.model import LoadOptions, load_model

    return load_model(path, LoadOptions(machine, inference, network, allow_changed_network))


def from_torch(
    module: "torch.nn.Module | Mapping[str, ArrayLike]",
    out: StrPath,
    *,
    alphabet: Names,
    classes: Names,
    unknown: int | None = None,
) -> "Model":
    """Import a PyTorch tagger of characters as the model folder `out`. It then tags sequences of any length.

    Args:
        module: an `nn.Module`, or its `state_dict()`, whose parts under any names are an `nn.Embedding`, one
            `nn.LSTM` and an `nn.Linear`. Its `forward` is not read, and must apply just those, from zero states.
        out: a new or empty folder, at a path or a URL.
        alphabet: the character of each id, or a mapping from character to id. Entries such as `<pad>` are dropped.
        classes: the name of each output, or a mapping. `O` is no label, and prefixes such as `B-` are understood.
        unknown: the id of unseen characters. By default that of None or `<unk>`, or else they embed as zeros.
    """
    require_unforked()
    with remote_model.creating(locate(out)) as folder:
        convert(module, folder, alphabet, classes, unknown)
    return load(out)
