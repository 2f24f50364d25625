"""What remat saves and costs, and what stitching costs."""

from functools import partial
from typing import Any

import longrnn
from experiments.measure import MIB, Trial, heading, in_turn, row, timed
from experiments.sources import PLAIN, corpus
from experiments.speed import ours

WORK = ours.Work(256, length=1000, steps=2)
LENGTH, WINDOW = 16_384, 1024


def gradient(layers: int, lanes: int, stitched: bool) -> Trial:
    import jax

    from experiments.stitch.networks import cut, made_up, setup

    (loss, params, seam), whole = setup(128, layers, lanes), made_up(LENGTH, lanes)
    fn: Any = longrnn.stitch.value_and_grad(loss) if stitched else jax.jit(jax.value_and_grad(loss, has_aux=True))
    inputs = cut(whole, WINDOW) if stitched else whole
    return timed(lambda: jax.block_until_ready(fn(params, seam, inputs)))


def main() -> None:
    settings: dict[str, Any] = PLAIN | {"hidden_size": WORK.hidden, "bidirectional": False, "valid_fraction": 0}
    times = in_turn({on: partial(ours.training, WORK, remat=on, window=WORK.length) for on in ("off", "on")}, 5)
    heading(f"{WORK} forward, 32 lanes x 1,000 steps", "Remat", "Activations, MiB", "Time over remat off")
    for on, seconds in times.items():
        plan = longrnn.plan(corpus("valid"), bptt=WORK.length, window=WORK.length, remat=on, **settings)
        row(on, f"{plan.breakdown['windows'] / MIB:.1f}", seconds.over(times["off"]).show())

    heading(f"128 both ways, {LENGTH:,} positions", "Layers", "Lanes", "Seconds in memory", "Stitched over that")
    for layers, lanes in ((1, 6), (2, 6)):
        ways: dict[str, Any] = {
            way: partial(gradient, layers, lanes, way == "stitched") for way in ("whole", "stitched")
        }
        times = in_turn(ways, 5, ways)
        row(layers, lanes, times["whole"].show(), times["stitched"].over(times["whole"]).show())


if __name__ == "__main__":
    main()
