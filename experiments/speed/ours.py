"""longrnn as a contender, and the shapes that all contenders share."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import longrnn
from experiments.measure import Trial, metrics, timed
from experiments.sources import PLAIN, corpus, one_document

IDS, EMBED, CLASSES, DROPOUT = 100, 32, 25, 0.1


class Work(NamedTuple):
    hidden: int
    layers: int = 1
    bidirectional: bool = False
    lanes: int = 32
    length: int = 128
    steps: int = 8
    """In a trial."""
    cell: str = "lstm"

    def __str__(self) -> str:
        return f"{self.layers} x {self.hidden}" + " both ways" * self.bidirectional + ", GRU" * (self.cell == "gru")

    @property
    def flops(self) -> int:
        """Of a forward and backward pass, without the first layer's input product, which can be a table."""
        width = self.hidden * (1 + self.bidirectional)
        gates = 3 if self.cell == "gru" else 4
        return 6 * gates * self.lanes * self.length * width * (self.layers * self.hidden + (self.layers - 1) * width)


def settings_of(work: Work) -> dict[str, Any]:
    """The keywords with which `longrnn.train` does this work."""
    network = {"hidden_size": work.hidden, "layers": work.layers, "cell": work.cell}
    return PLAIN | network | {"bidirectional": work.bidirectional, "batch_size": work.lanes, "bptt": work.length}


def training(work: Work, **settings: Any) -> Trial:
    """A whole run, from files. Its own log gives the seconds a step, after a first stretch of warming up."""
    shape: dict[str, Any] = settings_of(work) | {"steps": 2 * work.steps, "eval_every": work.steps}

    def trial() -> float:
        with tempfile.TemporaryDirectory() as run:
            longrnn.train(corpus("valid"), run, valid_fraction=0, save_every=10**6, quiet=True, **shape, **settings)
            rows = metrics(Path(run))
        stretches = [(b["step"] - a["step"], b["positions_per_second"]) for a, b in zip(rows, rows[1:], strict=False)]  # noqa: RUF007
        return work.lanes * work.length * sum(n / rate for n, rate in stretches) / sum(n for n, _ in stretches)

    return trial


def tagging(path: Path, length: int, sequential: bool = False, dtype: Any = "float32") -> Trial:
    model = longrnn.load(path, dtype=dtype)
    text = one_document(length).content
    return timed(lambda: model.probabilities(text, sequential=sequential))


def matrix_product() -> Trial:
    """The seconds that one floating-point operation takes in a large product."""
    import jax

    matrix, product = jax.numpy.ones((2048, 2048)), jax.jit(lambda matrix: matrix @ matrix)
    trial = timed(lambda: product(matrix).block_until_ready(), 4)
    return lambda: trial() / (2 * 2048**3)
