"""The tagging task: a network and its data, set up for the loop."""

from pathlib import Path
from typing import Any

from longrnn.config import Config
from longrnn.data.dataset import Dataset
from longrnn.data.lanes import Lanes
from longrnn.inference import store
from longrnn.inference.decoder import Decoder
from longrnn.inference.engine import Engine, Schedule
from longrnn.nn.network import Network, Params, sizes_of
from longrnn.training.steps import Place, Split, Truncated, WholeDocuments


class Tagging:
    """The planner completes it, by setting `steps` and `schedule`."""

    steps: Truncated | WholeDocuments
    schedule: Schedule

    def __init__(self, config: Config, data: Dataset, place: Place) -> None:
        self.config, self.data, self.place, batches = config, data, place, config.batches
        sizes = sizes_of(data.encoder, data.scheme)
        self.network = Network(config.model, sizes, config.machine.kernel, config.machine.dtype)
        self.lanes = Lanes(
            data,
            batch_size=batches.batch_size,
            bptt=batches.bptt,
            batch_tokens=batches.batch_tokens,
            piece_length=batches.piece_length,
            seed=config.optimiser.seed,
        )
        self.longest = data.counts["train"].lengths["max"]
        in_float32 = Network(config.model, sizes, config.machine.kernel)
        self.engine, self.decoder = Engine(in_float32, place.devices, "log_probabilities"), Decoder(data.scheme)

    def make_steps(self, split: Split) -> Truncated | WholeDocuments:
        if self.config.batches.bptt == "full":
            return WholeDocuments(self.network, self.lanes, split, self.place, self.longest)
        return Truncated(self.network, self.lanes, split, self.place, self.config)

    def validate(self, params: Params) -> dict[str, Any] | None:
        valid = self.data.valid
        return self.decoder.scores(self.engine.run(params, valid, self.schedule), valid) if valid else None

    def save_model(self, folder: Path, params: Params, training: dict[str, Any]) -> None:
        config, data, tensors = self.config, self.data, store.to_tensors(params)
        store.save(folder, store.Stored(config.model, data.encoder, data.scheme, config.reading, tensors, training))
