"""Peak memory and time of one exact gradient of 2 x 128 both ways, against the document's length.

It draws docs/length.png, and needs 7 GB. Then `longrnn train` makes one update on a million positions in 1 GiB.
"""

import math
import sys
import tempfile
from pathlib import Path

from experiments.measure import Finished, Trial, command, heading, metrics, python, row, timed

LENGTHS = (1_000, 10_000, 100_000, 1_000_000)
LONGEST = {"plain": 100_000, "remat": 1_000_000, "stitched": 1_000_000, "PyTorch": 100_000}
"""At a million positions the other two would need about 13 and 25 GB."""
WINDOW = 10_000


def trial(way: str, length: int) -> Trial:
    """Compiled, or warmed up on a short input, beforehand."""
    if way == "PyTorch":
        import torch

        from experiments.speed.ours import Work
        from experiments.speed.peers import torch_network

        net = torch_network(Work(128, 2, True))

        def step(ids: torch.Tensor) -> None:
            torch.nn.functional.cross_entropy(net.head(net.rnn(net.embedding(ids))[0]), ids).backward()

        step(torch.randint(25, (100,)))
        return timed(lambda: step(torch.randint(25, (length,))))

    import jax

    from experiments.stitch.networks import cut, made_up, setup
    from longrnn import stitch

    loss, params, seam = setup(128, 2, 1, block=math.isqrt(length) if way == "remat" else None)
    whole = made_up(length, 1)
    if way == "stitched":
        stitched, windows = stitch.value_and_grad(loss), cut(whole, WINDOW)
        stitched(params, seam, windows[:2])
        return timed(lambda: jax.block_until_ready(stitched(params, seam, windows)))
    compiled = jax.jit(jax.grad(loss, has_aux=True)).lower(params, seam, whole).compile()
    return timed(lambda: jax.block_until_ready(compiled(params, seam, whole)))


def plot(results: dict[str, dict[int, Finished]]) -> None:
    import matplotlib.figure

    figure = matplotlib.figure.Figure((9, 3.4), layout="constrained")
    memory, seconds = figure.subplots(1, 2)
    for way, points in results.items():
        memory.loglog(list(points), [point.peak for point in points.values()], "o-", label=way)
        seconds.loglog(list(points), [float(point.out) for point in points.values()], "o-")
    memory.set(xlabel="positions", ylabel="peak resident memory, MiB")
    seconds.set(xlabel="positions", ylabel="seconds for one gradient")
    memory.legend()
    figure.savefig(Path(__file__).parents[2] / "docs" / "length.png", dpi=100)


def main(folder: Path) -> None:
    results = {
        way: {n: python("-m", __spec__.name, way, n) for n in LENGTHS if n <= most} for way, most in LONGEST.items()
    }
    heading("Peak MiB, and seconds", "", *(f"{length:,}" for length in LENGTHS))
    for way, points in results.items():
        row(way, *(f"{point.peak:,.0f}, {float(point.out):.3g}" for point in points.values()))
    plot(results)

    from experiments.sources import PLAIN_FLAGS, one_document, write

    data = write(folder / "one.jsonl", [one_document(1_000_000)])
    settings = "--layers", 2, "--bptt", "full", "--steps", 1, "--valid-fraction", 0, "--memory", "1GiB"
    peak = command("train", data, "--out", folder / "run", *PLAIN_FLAGS, *settings).peak
    print(f"\nlongrnn train: {peak:.0f} MiB and {metrics(folder / 'run')[0]['seconds']:.0f} s for the update.")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(trial(sys.argv[1], int(sys.argv[2]))())
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
