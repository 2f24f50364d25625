"""longrnn's whole training loop beside the peers' bare steps, in float32 and with 16-bit products."""

import argparse
import os
from functools import partial
from typing import Any

from experiments.measure import Times, heading, in_turn, row
from experiments.sources import FOLDER
from experiments.speed import ours, peers
from experiments.speed.ours import Work

PEERS: dict[str, tuple[Any, list[str]]] = {
    "PyTorch": (peers.torch_training, ["autocast", "bfloat16"]),
    "Keras": (peers.keras_training, ["mixed_bfloat16"]),
    "Flax": (peers.flax_training, ["bfloat16"]),
}
"""What makes each, and its names for the ways in which it rounds."""
WORKS = {
    "1x64": Work(64, steps=96),
    "1x128": Work(128, steps=48),
    "1x256": Work(256, steps=24),
    "1x512": Work(512, steps=8),
    "2x128": Work(128, 2, True, steps=16),
    "gru": Work(128, steps=48, cell="gru"),
}
OURS = ("float32", "mixed")


def compare(work: Work, names: list[str], rounds: int) -> None:
    """Print a row. The peers' raised malloc thresholds are tried for longrnn too."""
    contenders: dict[str, Any] = {dtype: partial(ours.training, work, dtype=dtype) for dtype in OURS}
    for name in names:
        make, rounding = PEERS[name]
        for precision in ("float32", *rounding):
            contenders[f"{name}, {precision}"] = partial(make, work._replace(steps=work.steps // 4), precision)
    times = in_turn(contenders, rounds, contenders)

    def fastest(suffix: str) -> tuple[str, Times]:
        rivals = [name for name in times if name not in OURS and name.endswith(suffix)]
        name = min(rivals, key=lambda name: times[name].median)
        return name, times[name]

    cells = []
    for dtype, (name, peer) in zip(OURS, (fastest("float32"), fastest("")), strict=True):
        cells += [times[dtype].show(1000), f"{peer.show(1000)}: {name}", peer.over(times[dtype]).show()]
    row(work, *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--networks", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(FOLDER / "programs")  # compiling is not timed, only waited for
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    columns = ("float32", "The fastest peer in float32", "Ratio", "mixed", "The fastest peer in any precision", "Ratio")
    heading("Milliseconds a step", "Network", *columns)
    for network in flags.networks:
        compare(WORKS[network], flags.peers, flags.rounds)
