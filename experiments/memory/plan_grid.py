"""The peak that `longrnn plan` states, against the peak of `longrnn train` with the same flags."""

import json
import os
import re
import sys
import tempfile
from pathlib import Path

from experiments.measure import MIB, command, heading, row
from experiments.sources import EXAMPLES, FOLDER, PLAIN_FLAGS, corpus, write
from longrnn import Document, Span

GRID = """
--hidden-size 16
--hidden-size 64 --no-bidirectional
--hidden-size 128
--hidden-size 256
--hidden-size 512 --batch-size 8
--hidden-size 1024 --batch-size 4 --bptt 32 --no-bidirectional
--hidden-size 1024 --batch-size 2 --bptt 16 --layers 2 --valid-fraction 0
--layers 2
--layers 3 --hidden-size 64 --batch-size 128
--layers 2 --bptt 1024 --lookahead 1
--layers 2 --bptt 1024 --lookahead 1 --memory 600MiB
--bptt 512 --remat on --lookahead 1
--bptt 512 --window 64 --lookahead 1
--bptt 4096 --no-bidirectional --hidden-size 64
--bptt full --batch-size 2 --hidden-size 64
--bptt full --batch-size 2 --memory 520MiB
--batch-tokens 50000 --hidden-size 64 --layers 2
--batch-tokens 50000 --hidden-size 64 --memory 500MiB
--kernel portable
--cell gru --hidden-size 64
--dtype bfloat16 --hidden-size 64
--ngrams 4 --embed-size 64
--optimizer sgd --hidden-size 256 --valid-fraction 0
--batch-size 1024 --bptt 16 --hidden-size 64
--hidden-size 512 --layers 2 --batch-size 32 --bptt 256 --steps 3
--stride 8
--stride 3 --bptt full --batch-size 2 --hidden-size 64
--crf
--crf --stride 4 --bptt 2048 --lookahead 1 --memory 600MiB
--overlaps keep --crf
--network own_network.py:Net
""".strip().splitlines()
TRUNCATED = "--steps", 4, "--eval-every", 2, "--save-every", 1
WHOLE = "--epochs", 1, "--eval-every", 5  # a whole epoch, so that the longest document comes


def with_lines() -> Path:
    """The corpus with a span for each line too, so that its spans overlap."""
    documents = []
    for record in map(json.loads, corpus("valid").read_text(encoding="utf-8").splitlines()):
        spans = [Span(span["start"], span["end"], span["label"]) for span in record["spans"]]
        lines = [Span(*line.span(), "line") for line in re.finditer(".+", record["text"])]
        documents.append(Document(record["text"], spans + lines))
    return write(FOLDER / "with-lines.jsonl", documents)


def arguments_for(flags: str) -> list[object]:
    data = with_lines() if "--overlaps" in flags else corpus("valid")
    limits = () if "--steps" in flags else WHOLE if "full" in flags or "tokens" in flags else TRUNCATED
    own = [EXAMPLES / word if ".py:" in word else word for word in flags.split()]
    return [data, *([] if "--network" in flags else PLAIN_FLAGS), *own, *limits]


if __name__ == "__main__":
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # the worst case, in which both commands compile
    heading("Peak memory in MiB", "Flags", "Planned", "Measured", "Within 25% or 150 MiB above")
    for flags in [GRID[int(number)] for number in sys.argv[1:]] or GRID:
        arguments = arguments_for(flags)
        planned = json.loads(command("plan", *arguments, "--json").out)["peak_bytes"] / MIB
        with tempfile.TemporaryDirectory() as folder:
            peak = command("train", *arguments, "--out", Path(folder)).peak
        row(
            f"`{flags}`",
            round(planned),
            round(peak),
            "yes" if peak <= planned <= max(1.25 * peak, peak + 150) else "NO",
        )
