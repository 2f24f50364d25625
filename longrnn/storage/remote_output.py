"""Results that go to a URL: written to a local file, and uploaded when complete."""

import contextlib
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from longrnn.errors import LongRNNError, RunError
from longrnn.system.files import scratch_root, writing_scratch
from longrnn.system.remote import Remote, working_copy


@contextlib.contextmanager
def writing(out: Path | Remote | None) -> Iterator[Path | None]:
    """Give the local file to write for `out`. A URL that cannot be written is refused before the work."""
    if not isinstance(out, Remote):
        yield out
        return
    if out.is_folder():
        raise LongRNNError(f"--out {out} is a folder. Name a file, such as {out / 'tagged.jsonl'}.")
    trial = out.parent / f".{out.name[:200]}.{secrets.token_hex(4)}.partial"
    trial.write(b"")
    with contextlib.suppress(RunError):  # the right to write does not always come with the right to remove
        out.parent.remove(trial.name)
    with working_copy(out) as file:
        with writing_scratch():
            yield file
        try:
            out.upload(file)
        except RunError as error:
            kept = shutil.move(file, tempfile.mkdtemp(prefix="longrnn-result-", dir=scratch_root()))
            raise RunError(f"{error} Or upload the whole result yourself: it is kept in {kept}.") from None
