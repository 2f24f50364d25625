"""Writing NumPy's .npy, whose header comes before the rows are known."""

from collections.abc import Iterable, Iterator

import numpy as np

from longrnn.files.batches import sliced
from longrnn.files.parts import OutputInfo, Tagged


def write_probabilities(documents: Iterable[Tagged], info: OutputInfo) -> Iterator[bytes]:
    """Write float32 `[position, class]`, with the documents end to end."""
    yield header(np.dtype("<f4"), (info.positions, len(info.classes)))
    for document in documents:
        for chunk in document.probabilities():
            yield from (rows.astype("<f4").tobytes() for rows in sliced(chunk, chunk[:1].nbytes))


def header(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    """Make a .npy header in ASCII, with escapes for other characters in the fields' names."""
    text = repr({"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape})
    text = text.encode("ascii", "backslashreplace").decode()
    padded = (text + " " * (-(len(text) + 13) % 64) + "\n").encode()
    return np.lib.format.magic(2, 0) + len(padded).to_bytes(4, "little") + padded
