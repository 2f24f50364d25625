"""Coverage-guided fuzzing of the project's own parsers: `python -m tests.files.fuzz FOLDER [PARSER ...]`.

It needs atheris. Every input must give a result or a `LongRNNError`. The first input of each other failure is kept in
FOLDER beside its traceback, as is one that takes over 10 seconds. `--replay FILE` runs one again.
"""

import argparse
import contextlib
import importlib
import json
import logging
import pkgutil
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from unittest import mock

SEPARATOR = b"\n\x1c\x1d\x1e\n"
"""An input is a byte that chooses a sample, a byte for the size of buffers, and the files with this between them."""

TABLE = "t,x\n" + "".join(f"2024-03-01 22:00:{second:02},{second % 7}\n" for second in range(40))
RECORDS = [
    {"id": "a", "text": "Ada met 🙂 Bé.", "spans": [{"start": 0, "end": 3, "label": "PER", "text": "Ada"}]},
    {"text": "Ada", "answer": "accept", "_view_id": "ner", "spans": [{"start": 0, "end": 3, "label": "PER"}]},
    {"data": {"text": "Ada"}, "annotations": [{"result": [{"value": {"start": 0, "end": 3, "labels": ["PER"]}}]}]},
    ["Ada met Bob", {"entities": [[0, 3, "PER"], [8, 11, "PER"]]}],
    {"features": [[1.5, None], [2, 3e2], [0, -1]], "spans": [{"start": 0, "end": 2, "label": "up"}]},
    {"text": "ATGAAATAA", "spans": [{"start": 0, "end": 9, "label": "CDS+", "phase": 0, "gene": 1, "partial": "5"}]},
]
BRAT = "T1\tPER 0 3\tAda\nT2\tPER 4 7;8 11\tmet Bob\nR1\tAt Arg1:T1 Arg2:T2\n#1\tAnnotatorNotes T1\ta note\n"


def parsers():
    """For each parser: the function that reads, and samples of files with their settings."""
    from longrnn import LongRNNError
    from longrnn.data.read import read_inputs, read_labelled
    from longrnn.files import vectors
    from longrnn.text.formats import parallel_text
    from tests.files.samples import CONLLU, CSV, SAMPLES

    def data(paths, reading):
        with contextlib.suppress(LongRNNError):
            read_inputs(paths, reading)
        read_labelled(paths, reading)

    def labels(paths, reading):
        (paths[0].parent / "night.csv").write_text(TABLE)
        read_labelled(paths[0].parent / "night.csv", reading.over({"labels": paths}))

    def pairs(paths, reading):
        list(parallel_text.read_pairs(paths, reading))
        list(parallel_text.read_sources(paths, reading))

    def word_vectors(paths, _):
        vectors.vector_width(paths[0])
        vectors.are_of_words(paths[0], {"word"})
        list(vectors.all_vectors(paths[0], lambda _: True))

    def of(*names):
        return [SAMPLES[name] for name in names]

    def one_file(name, *contents, **reading):
        return [({name: content}, reading) for content in contents]

    lines = [json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS]
    columns = "-DOCSTART- -X- O\n\n# text = Ada ran\n1 Ada NNP B-PER\n2 ran VBD O\n\n1 Bob NNP S-PER\n"
    times = 'A title\n\ndoc;time;x;label\na;01.03.2024 22:00:00;1,5;on\na;13.03.2024 22:00:01;1.200,5;"o;ff"\n'
    intervals = (
        "document,start,end,label\nnight,2,9,up\nnight,9,12,down\n",
        "0.5\t3.25\tup\n\\\t100.0\t200.0\n",
        "onset\tduration\ttrial_type\n1.5\t2\tup\n",
        "start;end;label\n2024-03-01 22:00:03;2024-03-01 22:00:08;up\n",
    )
    return {
        "json": (data, of("json", "tokens") + one_file("a.jsonl", *lines, lines[0] + lines[1])),
        "label-studio": (data, of("label studio's csv")),
        "brat": (data, [({"a.txt": "Ada met Bob.\n", "a.ann": BRAT}, {})]),
        "conllu": (data, of("conllu") + one_file("a.conllu", CONLLU.replace("\t_\t_", "\t_\tX"), label_column="upos")),
        "conll": (data, of("conll") + one_file("a.conll", columns, "The\tDET\ncat\tNOUN\n\nIt\tPRON\n")),
        "gff": (data, of("gff3", "gff3 with sequences", "gtf")),
        "bed": (data, of("bed")),
        "genbank": (data, of("genbank")),
        "three-line": (data, of("three-line")),
        "table": (data, one_file("a.csv", CSV, times) + one_file("a.tsv", "1\t2\n3\tnan\n", target_columns=("1",))),
        "npy": (data, of("npy")),
        "intervals": (labels, one_file("a.csv", *intervals)),
        "pairs": (pairs, [({"a.tsv": 'Go.\tVa !\tx\n"Hi"\tSalut\n'}, {}), ({"a.en": "a\nb\n", "a.fr": "c\nd\n"}, {})]),
        "vectors": (word_vectors, one_file("a.vec", "2 2\nthe 0.1 -2e-1\nNew York 1 .5\n", "a 1 2\nb 3 4\n")),
    }


def run(read, samples, content, folder):
    """Read one input. What it raises is a fault."""
    from longrnn import LongRNNError
    from longrnn.config import Reading
    from longrnn.files import batches, charsets
    from longrnn.files.span_json import json_stream

    choice, small = content[:2].ljust(2, b"\0")
    names, reading = samples[choice % len(samples)]
    paths = [folder / name for name in names]
    for path, part in zip(paths, content[2:].split(SEPARATOR) + [b""] * len(paths), strict=False):
        path.write_bytes(part)
    with contextlib.ExitStack() as stack:
        if small % 2:  # so that a short input crosses the edges of buffers, and takes the ways of long ones
            stack.enter_context(mock.patch.object(charsets, "CHUNK_BYTES", 29))
            stack.enter_context(mock.patch.object(batches, "BATCH_BYTES", 1000))
            stack.enter_context(mock.patch.object(json_stream, "LIMIT", 48))
        stack.enter_context(warnings.catch_warnings(action="error", category=RuntimeWarning))
        stack.enter_context(contextlib.suppress(LongRNNError))
        read(paths, Reading.of(**reading))


def fuzz(name, folder, seconds):
    """Fuzz one parser in this process, which ends with it."""
    import atheris

    with atheris.instrument_imports(include=["longrnn"]):
        for module in pkgutil.walk_packages(importlib.import_module("longrnn.files").__path__, "longrnn.files."):
            importlib.import_module(module.name)
        read, samples = parsers()[name]
    corpus = folder / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, (files, _) in enumerate(samples):
        parts = [content if isinstance(content, bytes) else content.encode() for content in files.values()]
        for small in (0, 1):
            (corpus / f"sample-{number}-{small}").write_bytes(bytes([number, small]) + SEPARATOR.join(parts))
    scratch = folder / f"{name}.files"
    scratch.mkdir(exist_ok=True)

    def one_input(content):
        try:
            run(read, samples, content, scratch)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = [frame for frame in frames if "longrnn" in Path(frame.filename).parts][-1]
            kept = folder / f"{name}.fault-{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            if not kept.exists():
                kept.write_bytes(content)
                Path(f"{kept}.txt").write_text(traceback.format_exc(), errors="backslashreplace")

    logging.disable()
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-max_len=2000", "-seed=1", "-print_final_stats=1"]
    atheris.Setup([name, str(corpus), *limits, f"-artifact_prefix={folder / name}.fault-"], one_input)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("parsers", nargs="*", help="by default all")
    parser.add_argument("--seconds", type=int, default=300, help="for each parser")
    parser.add_argument("--replay", type=Path)
    flags = parser.parse_args()
    if flags.replay:
        with tempfile.TemporaryDirectory() as scratch:
            run(*parsers()[flags.replay.name.split(".")[0]], flags.replay.read_bytes(), Path(scratch))
    elif len(flags.parsers) == 1:
        fuzz(flags.parsers[0], flags.folder, flags.seconds)
    else:
        for name in flags.parsers or parsers():
            command = [sys.executable, "-m", __spec__.name, flags.folder, name, "--seconds", str(flags.seconds)]
            subprocess.run(command, check=False)
        faults = sorted(flags.folder.glob("*.fault-*"))
        sys.exit("\n".join(map(str, faults)) or 0)


if __name__ == "__main__":
    main()
