"""The standard library's source, labelled by Python's own tokenizer."""

import io
import itertools
import json
import keyword
import os
import sysconfig
import tokenize
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from longrnn.document import Document, Span
from longrnn.system.files import replacing

_SKIPPED = {"site-packages", "dist-packages", "test", "tests", "idle_test", "lib2to3", "encodings", "pydoc_data"}
"""Other people's code, what only some installations have, and generated tables."""
_PLAIN = {tokenize.STRING: "string", tokenize.COMMENT: "comment", tokenize.NUMBER: "number"}


def source_files() -> dict[str, list[Path]]:
    """List distinct files for `train`, `valid` (a twentieth) and `test` (a tenth), chosen by a hash of their names."""
    root = Path(sysconfig.get_path("stdlib"))
    seen = set[int]()
    parts: dict[str, list[Path]] = {"train": [], "valid": [], "test": []}
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(set(subfolders) - _SKIPPED)
        for path in filter(Path.is_file, (Path(folder, name) for name in sorted(names) if name.endswith(".py"))):
            lot = zlib.crc32(path.relative_to(root).as_posix().encode()) % 20
            if not path.name.startswith("_sysconfigdata") and (digest := zlib.crc32(path.read_bytes())) not in seen:
                seen.add(digest)
                parts["test" if lot < 2 else "valid" if lot == 2 else "train"].append(path)
    return parts


def documents(paths: Iterable[Path]) -> Iterator[Document]:
    """Yield the files as labelled documents, but for those that the tokenizer refuses."""
    for path in paths:
        try:
            text = path.read_text(encoding="utf-8")
            yield Document(text, list(label(text)), id=path.name)
        except (UnicodeError, SyntaxError, tokenize.TokenError):
            continue


def save(paths: Iterable[Path], out: Path) -> None:
    """Write the files, labelled, as span JSON Lines."""
    with replacing(out) as file:
        for document in documents(paths):
            spans = [{"start": span.start, "end": span.end, "label": span.label} for span in document.spans or ()]
            file.write(json.dumps({"id": document.id, "text": document.content, "spans": spans}).encode() + b"\n")


def label(text: str) -> Iterator[Span]:
    """Label strings, comments, keywords, numbers, names, and called names, which only the right context tells."""
    lines = io.StringIO(text, newline="\n").readlines()
    origins = [0, 0, *itertools.accumulate(map(len, lines))]
    depth = 0
    opened = 0
    for token in tokenize.generate_tokens(iter(lines).__next__):
        kind = tokenize.tok_name[token.type]
        if token.type not in _PLAIN and kind != "NAME" and not kind.endswith(("STRING_START", "STRING_END")):
            continue
        start = origins[token.start[0]] + token.start[1]
        end = start + len(token.string)
        # From Python 3.12 an f-string comes in parts. It is one string here, as it was before.
        if kind.endswith("STRING_START"):
            if not depth:
                opened = start
            depth += 1
        elif kind.endswith("STRING_END"):
            depth -= 1
            if not depth:
                yield Span(opened, end, "string")
        elif not depth:
            name = "keyword" if keyword.iskeyword(token.string) else "call" if text[end : end + 1] == "(" else "name"
            yield Span(start, end, _PLAIN.get(token.type, name))
