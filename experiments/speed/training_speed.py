"""longrnn's whole training loop beside the peers' bare steps."""

import os
from functools import partial
from typing import Any

from experiments.measure import heading, in_turn, row
from experiments.sources import FOLDER
from experiments.speed import ours, peers
from experiments.speed.ours import Work

PEERS = {"PyTorch": peers.torch_training, "Keras": peers.keras_training, "Flax": peers.flax_training}
WORKS = [
    Work(64, steps=48),
    Work(128, steps=24),
    Work(256),
    Work(512, steps=4),
    Work(128, 2, True),
    Work(128, steps=24, cell="gru"),
]

if __name__ == "__main__":
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(FOLDER / "programs")  # compiling is not timed, only waited for
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    heading("Milliseconds a step", "Network", "longrnn", *PEERS, "Fastest peer / longrnn", "Share of product rate")
    for work in WORKS:
        contenders: dict[str, Any] = {"longrnn": partial(ours.training, work), "product": ours.matrix_product}
        times = in_turn(
            contenders | {name: partial(make, work._replace(steps=work.steps // 2)) for name, make in PEERS.items()},
            5,
            ["longrnn", *PEERS],
        )
        fastest = min((times[name] for name in PEERS), key=lambda peer: peer.median)
        share = work.flops * times["product"].over(times["longrnn"]).median
        shown = (times[name].show(1000) for name in ("longrnn", *PEERS))
        row(work, *shown, fastest.over(times["longrnn"]).show(), f"{share:.0%}")
