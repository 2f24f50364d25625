"""The commands `train` and `plan`."""

import dataclasses
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tyro.conf import Positional

import longrnn
from longrnn.cli.flags import Running, Switch
from longrnn.cli.network import import_network
from longrnn.config import GROUPS, Machine
from longrnn.errors import DoesNotFitError, LongRNNError, quote
from longrnn.fitting import fit
from longrnn.folds import cross_validate
from longrnn.hardware.gpu_pool import size_pool
from longrnn.report.bar import showing_stages
from longrnn.report.plan import show_plan
from longrnn.report.scores import folds_table
from longrnn.report.text import Table, console, show_table
from longrnn.storage.config_file import given_settings
from longrnn.storage.run_folder import REPORT
from longrnn.system.remote import locate


@dataclass(frozen=True, kw_only=True)
class _Training(Running):
    """A command that takes training data and every setting."""

    groups = tuple(GROUPS.values())
    main_flags = (
        *("valid", "config", "json", "verbose", "task", "label_column", "labels", "minutes", "steps", "memory"),
        *("hidden_size", "layers", "dropout", "bptt", "batch_size", "lr"),
    )

    input: Positional[list[str]]
    """The training data: files or folders, or - for standard input. Their names and content show their format."""
    valid: list[str] | None = None
    """Validation data, which chooses the best model. By default a part of the training data is held out."""
    config: Path | None = None
    """A TOML file of settings, such as hidden_size = 256. Flags override it."""
    network: str | None = None
    """Your own network in place of the built-in one, such as nets:Net or nets.py:Net. It is imported."""
    network_args: str | None = None
    """Keywords for that network, as a JSON object. They are stored with the model."""

    def settings(self) -> dict[str, Any]:
        """Join the flags' settings to the config file's, and size a GPU's pool before a network can start JAX."""
        flags = {name: value for group in self.given.values() for name, value in group.items()}
        settings = given_settings(flags, self.config)
        size_pool(Machine(memory=settings.get("memory")).memory)
        if self.network_args is not None:
            try:
                settings["network_args"] = json.loads(self.network_args)
            except ValueError as error:
                raise LongRNNError(
                    f"--network-args is {quote(self.network_args)}, which is not JSON: {error}."
                ) from None
        return settings if self.network is None else settings | {"network": import_network(self.network)}


@dataclass(frozen=True, kw_only=True)
class Train(_Training):
    """Train a model, and keep the best one. The same command again resumes the run."""

    examples = {
        "A text with labelled spans": "longrnn train train.jsonl --out runs/text --minutes 10",
        "A label for each review": "longrnn train reviews.csv --text-column review --out runs/reviews",
        "A language model": "longrnn train book.txt --task lm --out runs/lm",
        "Resume the first run, for longer": "longrnn train train.jsonl --out runs/text --minutes 30",
    }

    out: str
    """The folder for the model, its checkpoints and its report, or a URL such as s3://bucket/run."""
    folds: int | None = None
    """Cross-validate: part the documents, or their groups, into so many folds, train without each, and score on it."""

    def run(self) -> None:
        if self.folds is not None:
            self._cross_validate(self.folds)
            return
        _, cluster = fit(self.input, self.out, self.valid, self.settings())
        if cluster.leads:
            run = locate(self.out)
            logging.getLogger(__name__).info(f"The model is in {run / 'model'}, and its report is {run / REPORT}.")

    def _cross_validate(self, count: int) -> None:
        if self.valid:
            raise LongRNNError("--valid and --folds are both given, and each fold holds out its own part. Drop one.")
        result = cross_validate(self.input, self.out, count, self.settings())
        titles, (*_, mean, deviation) = folds_table(result.scores, result.groups)
        rows = list(zip(titles[1:], mean[1:], deviation[1:], strict=True))
        show_table(console(), Table([f"score in {count} folds", "mean", "deviation"], rows))
        logging.getLogger(__name__).info(f"Each fold's scores are in {locate(self.out) / REPORT}.")


@dataclass(frozen=True, kw_only=True)
class Plan(_Training):
    """Check the data, and show the memory and time that `longrnn train` would take with the same flags."""

    examples = {
        "See how the data is read, and what training would take": "longrnn plan train.jsonl",
        "See whether a larger network fits": "longrnn plan train.jsonl --hidden-size 512 --layers 2 --memory 2GiB",
        "See every setting that the data has decided": "longrnn plan train.jsonl --json",
    }

    out: str | None = None
    """The folder or the URL of a run that would be resumed. It is only read."""
    json: Switch = False
    """Print the plan as one JSON object, with every setting."""

    def run(self) -> None:
        settings = self.settings()
        with showing_stages():
            plan = longrnn.plan(self.input, self.out, valid=self.valid, **settings)
        if self.json:
            print(json.dumps(dataclasses.asdict(plan)))
        else:
            show_plan(console(), plan)
        if not plan.fits:
            raise DoesNotFitError(plan.advice)
