"""An update of one minGRU or LRU layer on one long sequence, beside the usual ways to write it in JAX and PyTorch.

    python -m experiments.speed.linear_layers

All have the same weights' shapes, loss and SGD step. Each peer is given its fastest form of the recurrence.
"""

import argparse
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from experiments.measure import Trial, heading, in_turn, row, timed

LENGTHS = (4096, 65536)
RATE = 1e-3


def _inputs(positions: int, width: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(positions, 1, width)).astype(np.float32)


def in_jax(cell: str, form: str, positions: int, width: int) -> Trial:
    import jax
    import jax.numpy as jnp
    from flax import nnx

    from longrnn import nn

    graph, weights = nnx.split({"minGRU": nn.MinGRU, "LRU": nn.LRU}[cell](width, width, rngs=nnx.Rngs(0)))
    inputs = jnp.asarray(_inputs(positions, width))
    resets = jnp.zeros((positions, 1), bool)

    def states(a: Any, b: Any) -> Any:
        if form == "associative_scan":
            pairs = (jnp.broadcast_to(a, b.shape), b)
            return jax.lax.associative_scan(lambda x, y: (x[0] * y[0], y[0] * x[1] + y[1]), pairs)[1]
        if a.ndim == 1:
            return jax.lax.scan(lambda h, addend: (a * h + addend,) * 2, jnp.zeros_like(b[0]), b)[1]
        return jax.lax.scan(lambda h, pair: (pair[0] * h + pair[1],) * 2, jnp.zeros_like(b[0]), (a, b))[1]

    def outputs(layer: Any, x: Any) -> Any:
        if form == "longrnn":
            return layer(x, layer.initial_carry(1), resets)[0]
        if cell == "minGRU":
            logits, values = jnp.split(x @ layer.gates.kernel[...] + layer.gates.bias[...], 2, axis=-1)
            keep = jax.nn.sigmoid(logits)
            return states(keep, (1 - keep) * values)
        factors = jnp.exp(jax.lax.complex(-jnp.exp(layer.log_rate[...]), jnp.exp(layer.log_angle[...])))
        addends = x @ (layer.input_weights[...] * jnp.tile(jnp.exp(layer.log_gain[...]), 2))
        h = states(factors, jax.lax.complex(*jnp.split(addends, 2, axis=-1)))
        return (
            jnp.concatenate([h.real, h.imag], -1) @ layer.output.kernel[...] + layer.output.bias[...] + layer.skip * x
        )

    @jax.jit
    def updated(weights: Any, x: Any) -> Any:
        gradient = jax.grad(lambda given: jnp.square(outputs(nnx.merge(graph, given), x)).mean())(weights)
        return jax.tree.map(lambda weight, slope: weight - RATE * slope, weights, gradient)

    return timed(lambda: jax.block_until_ready(updated(weights, inputs)), max(LENGTHS) // positions)


def in_torch(cell: str, form: str, positions: int, width: int) -> Trial:
    """The minGRU's `direct` form is its authors' scan of logarithms, and the LRU's a convolution by FFT."""
    import torch

    x = torch.from_numpy(_inputs(positions, width))
    first = torch.nn.Linear(width, 2 * width if cell == "minGRU" else width, bias=cell == "minGRU")
    last = torch.nn.Linear(width, width)
    rates = torch.nn.Parameter(-torch.linspace(0.7, 5.5, width // 2))
    angles = torch.nn.Parameter(rates.detach().clone())
    skip = torch.nn.Parameter(torch.ones(width))
    optimiser = torch.optim.SGD([*first.parameters(), *last.parameters(), rates, angles, skip], RATE)

    def in_tree(a: Any, b: Any) -> Any:
        if len(b) == 1:
            return b
        (a_even, a_odd), (b_even, b_odd) = (each.unflatten(0, (-1, 2)).unbind(1) for each in (a, b))
        odd = in_tree(a_even * a_odd, a_odd * b_even + b_odd)
        even = a_even * torch.cat([torch.zeros_like(odd[:1]), odd[:-1]]) + b_even
        return torch.stack([even, odd], 1).flatten(0, 1)

    def outputs() -> Any:
        one, other = first(x).chunk(2, -1)
        if cell == "minGRU" and form == "tree":
            keep = torch.sigmoid(one)
            return in_tree(keep, (1 - keep) * other)
        if cell == "minGRU":
            kept = torch.nn.functional.logsigmoid(one).cumsum(0)
            logs = torch.nn.functional.logsigmoid(-one) + torch.nn.functional.logsigmoid(other)
            return (kept + (logs - kept).logcumsumexp(0)).exp()
        exponents = torch.complex(-rates.exp(), angles.exp())
        addends = torch.complex(one, other)
        if form == "tree":
            h = in_tree(exponents.exp().expand_as(addends), addends)
        else:
            kernel = (torch.arange(positions) * exponents[:, None]).exp()
            spectra = (torch.fft.fft(each, 2 * positions) for each in (kernel, addends[:, 0].T))
            h = torch.fft.ifft(torch.mul(*spectra))[:, :positions].T[:, None]
        return last(torch.cat([h.real, h.imag], -1)) + skip * x

    def update() -> None:
        optimiser.zero_grad()
        outputs().square().mean().backward()
        optimiser.step()

    return timed(update, max(LENGTHS) // positions)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    forms: dict[str, Callable[..., Trial]] = dict.fromkeys(("longrnn", "associative_scan", "scan"), in_jax)
    forms |= dict.fromkeys(("tree", "direct"), in_torch)
    columns = ("longrnn", "associative_scan", "lax.scan", "PyTorch, tree", "PyTorch, direct")
    heading(f"An update of {given.width} units, in ms", "Layer", "Positions", *columns, "Over JAX", "Over PyTorch")
    for cell in ("minGRU", "LRU"):
        for positions in LENGTHS:
            makers = {form: functools.partial(make, cell, form, positions, given.width) for form, make in forms.items()}
            ours, *peers = in_turn(makers, given.rounds, tuned=makers).values()
            best = (min(pair, key=lambda times: times.median) for pair in (peers[:2], peers[2:]))
            row(
                cell,
                f"{positions:,}",
                *(each.show(1e3) for each in (ours, *peers)),
                *(b.over(ours).show() for b in best),
            )


if __name__ == "__main__":
    main()
