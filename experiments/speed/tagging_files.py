"""`longrnn tag` from file to file: one document of 10 and of 100 million characters.

The largest takes about 12 GB of scratch disk.
"""

import tempfile
from functools import partial
from pathlib import Path

import longrnn
from experiments.measure import Trial, command, heading, in_turn, row, timed
from experiments.sources import model, one_document
from experiments.speed import ours

MILLION = 1_000_000


def file_to_file(run: Path, path: Path) -> Trial:
    return timed(partial(longrnn.load(run).tag_files, path, path.with_suffix(".jsonl")))


def main(folder: Path) -> None:
    run, path, out = model("1x64"), folder / "in.txt", folder / "out.jsonl"
    text, results = one_document(MILLION, "train").content, {}
    for millions in (100, 10):
        with path.open("w", encoding="utf-8") as file:
            file.writelines([text] * millions)
        results[millions] = command("tag", run, path, "--out", out)
    times = in_turn({"all": partial(file_to_file, run, path), "model": partial(ours.tagging, run, 10 * MILLION)}, 3)

    heading("longrnn tag, 1 x 64", "Input", "Seconds", "Peak MiB", "Ratio")
    for millions, result in sorted(results.items()):
        ratio = f"{result.seconds / results[10].seconds:.1f} of 10 M"
        row(f"{millions} M characters", f"{result.seconds:.0f}", f"{result.peak:.0f}", ratio)
    print("\nFile to file, over the model alone:", times["all"].over(times["model"]).show())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
