"""Many short strings from a program: a list beside a file and a loop, and its states beside PyTorch's."""

import argparse
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import longrnn
from experiments.measure import Trial, heading, in_turn, row, timed
from experiments.sources import model, one_document
from experiments.speed import peers
from experiments.speed.ours import Work

SHORTEST, LONGEST = 10, 200
BATCH_SIZES = (16, 32, 64, 128, 256, 512)


def strings(count: int) -> list[str]:
    text, rng = one_document(500_000).content, np.random.default_rng(0)
    starts, lengths = rng.integers(len(text) - LONGEST, size=count), rng.integers(SHORTEST, LONGEST + 1, count)
    return [text[start : start + length] for start, length in zip(starts, lengths, strict=True)]


def as_a_list(run: Path, count: int, method: str) -> Trial:
    many, texts = getattr(longrnn.load(run), method), strings(count)
    return timed(lambda: list(many(texts)))


def in_a_loop(run: Path, count: int) -> Trial:
    tagger, texts = longrnn.load(run), strings(count)
    return timed(lambda: [tagger.tag(text) for text in texts])


def as_a_file(run: Path, count: int, folder: Path) -> Trial:
    path = folder / "in.jsonl"
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in strings(count)))
    return timed(partial(longrnn.load(run).tag_files, path, folder / "out.jsonl"))


def torch_states(run: Path, texts: list[str], batch_size: int) -> Callable[[], list[np.ndarray]]:
    """A function that gives each text's states from packed batches. The ids are made and sorted beforehand."""
    import safetensors.torch
    import torch
    from torch.nn.utils import rnn

    torch.backends.cudnn.allow_tf32 = False  # as longrnn tags
    about = json.loads((run / "model" / "model.json").read_text())
    work = Work(about["hidden_size"], about["layers"], True)
    net = peers.torch_network(work, len(about["alphabet"]), len(about["classes"]))
    net.eval().load_state_dict(safetensors.torch.load_file(run / "model" / "model.safetensors"))
    known = {symbol: index for index, symbol in enumerate(about["alphabet"])}
    order = sorted(range(len(texts)), key=lambda index: -len(texts[index]))
    ids = [torch.tensor([known.get(symbol, 0) for symbol in texts[index]]) for index in order]
    starts = range(0, len(ids), batch_size)
    batches = [rnn.pack_sequence(ids[start : start + batch_size]).to(net.head.weight.device) for start in starts]

    def states() -> list[np.ndarray]:
        found = []
        with torch.inference_mode():
            for batch in batches:
                packed = net.rnn(rnn.PackedSequence(net.embedding(batch.data), batch.batch_sizes))[0]
                padded, lengths = rnn.pad_packed_sequence(packed)
                rows = padded.cpu().numpy()
                found += [rows[:length, lane] for lane, length in enumerate(lengths.tolist())]
        return [found[rank] for rank in np.argsort(order)]

    return states


def in_torch(run: Path, count: int, batch_size: int) -> Trial:
    return timed(torch_states(run, strings(count), batch_size))


def main(run: Path, count: int, rounds: int, batch_sizes: list[int], folder: Path) -> None:
    title = f"{count:,} strings of {SHORTEST} to {LONGEST} characters, 2 x 128"
    tagging: dict[str, Any] = {
        "tag_many": partial(as_a_list, run, count, "tag_many"),
        "tag_files": partial(as_a_file, run, count, folder),
        "tag, in a loop": partial(in_a_loop, run, count),
    }
    times = in_turn(tagging, rounds)
    heading(f"Tagging {title}", "", "Seconds", "Over tag_many's")
    for name in tagging:
        row(name, times[name].show(), times[name].over(times["tag_many"]).show())

    torch = {f"PyTorch, packed batches of {size}": partial(in_torch, run, count, size) for size in batch_sizes}
    states: dict[str, Any] = {"hidden_states_many": partial(as_a_list, run, count, "hidden_states_many")}
    times = in_turn(states | torch, rounds, torch)
    heading(f"The states of {title}", "", "Seconds", "Over hidden_states_many's")
    for name in states | torch:
        row(name, times[name].show(), times[name].over(times["hidden_states_many"]).show())

    fastest = min(torch, key=lambda name: times[name].median)
    texts = strings(min(count, 200))
    pairs = zip(longrnn.load(run).hidden_states_many(texts), torch_states(run, texts, 64)(), strict=True)
    print(f"\nThe fastest peer, {fastest}: {times[fastest].over(times['hidden_states_many']).show()}")
    print(f"Largest difference in a state: {max(np.abs(ours - theirs).max() for ours, theirs in pairs):.1g}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000, help="how many strings")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=BATCH_SIZES, help="those that PyTorch tries")
    parser.add_argument("--run", type=Path, help="a run of the 2 x 128 tagger; by default it is trained on first use")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(flags.run or model("2x128"), flags.count, flags.rounds, flags.batch_sizes, Path(scratch))
