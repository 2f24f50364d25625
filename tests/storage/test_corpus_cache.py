"""A resumed run knows its files by their bytes, and reads them only if those are new to it."""

import gzip
import os
import shutil
import threading
from pathlib import Path

import pytest

import longrnn
from longrnn import Document, LongRNNError
from longrnn.config import Reading
from longrnn.files.source_files import SourceFiles
from longrnn.fitting import Job
from tests.support import snapshot, write_files, write_jsonl
from tests.training.runs import DOCUMENTS, SETTINGS, final_state, train


@pytest.fixture(scope="module")
def halfway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("halfway")
    (folder / "data").mkdir()
    write_jsonl(folder / "data" / "a.jsonl", DOCUMENTS)
    train(folder / "run", folder / "data", steps=17)
    return folder


@pytest.fixture
def moved(halfway, tmp_path):
    return shutil.copytree(halfway, tmp_path / "moved", copy_function=shutil.copy)


def given_to_training(started):
    return started.config, started.dataset.counts, started.dataset.train.inputs.read().tobytes()


def test_moved_files_resume_unread_to_the_same_bits_and_a_finished_run_stays_as_it_is(unbroken, moved, reads):
    run = train(moved / "run", moved / "data")
    assert final_state(run) == final_state(unbroken)
    before = snapshot(run)
    longrnn.train([moved / "data" / "a.jsonl"], run, config=run / "config.toml", quiet=True)
    assert (reads, snapshot(run)) == ([], before)


def test_the_same_data_saved_otherwise_is_read_once_and_then_known(moved, reads, start):
    other = moved / "b.jsonl.gz"
    other.write_bytes(gzip.compress((moved / "data" / "a.jsonl").read_bytes().replace(b"\n", b"\r\n")))
    first, second = (given_to_training(start(other, moved / "run", **SETTINGS)) for _ in range(2))
    assert first == second and len(reads) == 1


def test_changed_bytes_of_the_same_size_and_time_are_refused_with_the_difference(moved, start):
    file = moved / "data" / "a.jsonl"
    start(file, moved / "run", **SETTINGS)
    before = file.stat()
    file.write_text(file.read_text().replace('"NUM"', '"MUN"', 1))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(LongRNNError, match=r"training data has changed \(it was 41 documents.*digest"):
        start(file, moved / "run", **SETTINGS)


def test_the_same_files_are_refused_with_other_settings_validation_or_vectors(tmp_path, start):
    table = "a,b,label\n" + "".join(f"{n % 5},{n % 3},{'xy'[n // 9 % 2]}\n" for n in range(90))
    (data,) = write_files(tmp_path, {"a.csv": table})
    start(data, tmp_path / "table", hidden_size=7)
    for changes, message in [
        ({"hidden_size": 7, "feature_columns": ["a"]}, "training data has changed"),
        ({"hidden_size": 7, "valid": data}, "validation data has changed"),
        ({"hidden_size": 8}, "hidden_size was 7 and is now 8"),
        ({}, "hidden_size was 7 and is now 32"),  # the default for such data, and not for any
    ]:
        with pytest.raises(LongRNNError, match=message):
            start(data, tmp_path / "table", **changes)
    text, vectors = write_files(tmp_path, {"a.txt": "a b " * 99, "vectors": "a 1 2\nb 3 4\n"})
    start(text, tmp_path / "lm", task="lm", vectors=vectors)
    vectors.write_text("a 1 2\nb 3 5\n")
    with pytest.raises(LongRNNError, match=r"file of .vectors. has changed"):
        start(text, tmp_path / "lm", task="lm", vectors=vectors)


@pytest.mark.parametrize("name", ["origin.json", "corpus.json", "train.inputs"])
@pytest.mark.parametrize("damage", ["cut", "flipped", "removed"])
def test_a_damaged_cache_is_made_again(moved, reads, start, name, damage):
    whole = given_to_training(start(moved / "data", moved / "run", **SETTINGS))
    file = moved / "run" / "corpus" / name
    content = file.read_bytes()
    at = content.rindex(b"sha256") + 12 if name.endswith("json") else len(content) // 2
    flipped = content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
    file.write_bytes({"cut": content[:at], "flipped": flipped}.get(damage, b""))
    if damage == "removed":
        file.unlink()
    assert [given_to_training(start(moved / "data", moved / "run", **SETTINGS)) for _ in range(2)] == [whole, whole]
    assert len(reads) == 1


def test_a_file_that_changes_while_it_is_read_is_not_noted(tmp_path, monkeypatch, start):
    file, read = write_jsonl(tmp_path / "a.jsonl", DOCUMENTS), Job.read
    with monkeypatch.context() as patch:
        patch.setattr(Job, "read", lambda *arguments: write_jsonl(file, DOCUMENTS[1:]) and read(*arguments))
        start(file, tmp_path / "run")
    with pytest.raises(LongRNNError, match="it was 40 documents"):
        start(write_jsonl(file, DOCUMENTS), tmp_path / "run")


def test_a_pipe_and_a_generator_of_passing_files_are_read_once(moved, start):
    expected = given_to_training(start(moved / "data", moved / "run", **SETTINGS))[1:]
    os.mkfifo(pipe := moved / "pipe.jsonl")
    threading.Thread(target=write_jsonl, args=(pipe, DOCUMENTS), daemon=True).start()
    assert given_to_training(start(pipe, moved / "run", **SETTINGS))[1:] == expected
    shards = (write_jsonl(moved / "shard.jsonl", part) for part in (DOCUMENTS[:9], DOCUMENTS[9:]))
    assert given_to_training(start(shards, moved / "run", **SETTINGS))[1:] == expected


@pytest.mark.parametrize("other", ["-", Document("a"), "missing.jsonl", os.devnull])
def test_data_that_is_not_all_in_files_has_no_digest(halfway, other):
    assert SourceFiles.of([halfway / "data", other], None, Reading()) is None
    assert SourceFiles.of(halfway / "data", other, Reading()) is None


WFDB = {"r.hea": "r/2 1 100 8\nseg 4\n~ 4\n# notes.txt\n", "seg.hea": "seg 1 100 4\nsignals.dat 16\n"}


@pytest.mark.parametrize(
    ("given", "reading", "others"),
    [
        (["a.fa", "a.gff3"], {}, []),
        (["a.txt"], {}, ["a.ann"]),
        (["a.b.ANN"], {}, ["a.b.txt"]),
        (["a.txt.gz"], {}, ["a.ann.gz"]),
        (["a.jsonl"], {}, ["dataset_info.json"]),
        (["a.csv"], {"labels": ["marks.csv"]}, ["marks.csv"]),
        (["r.hea"], {}, ["r.atr", "r.dat", "seg.hea", "signals.dat"]),
        (["r.dat"], {"format": "wfdb", "annotator": "st.2"}, ["r.hea", "r.st.2", "signals.dat", "seg.hea"]),
    ],
)
def test_every_side_file_counts_and_no_other(tmp_path, monkeypatch, given, reading, others):
    def digest():
        return SourceFiles.of(given, "valid.csv", Reading.of(**reading)).digest()

    monkeypatch.chdir(tmp_path)
    counted = write_files(tmp_path, {name: WFDB.get(name, "") for name in (*given, *others, "valid.csv")})
    seen = [digest()]
    write_files(tmp_path, {"a.log": "", "notes.txt": "", "b.ann": ""})
    assert digest() == seen[0]
    for file in counted:
        file.write_text(file.read_text() + "\n")
        seen.append(digest())
    assert len(set(seen)) == len(seen)


def test_the_names_the_order_and_the_roles_of_files_count(tmp_path):
    a, b, c = write_files(tmp_path, {"a.csv": "1", "b.csv": "2", "c.csv": "1"})
    (copy := tmp_path / "copy").mkdir()
    twin = Path(shutil.copy(a, copy))
    ways = [([a, b], None), ([b, a], None), ([c, b], None), (a, b), ([a, a], None), ([a, twin], None)]
    assert len({SourceFiles.of(data, valid, Reading()).digest() for data, valid in ways}) == len(ways)
