"""Kill a run at 50 random moments, and compare its final state with an unbroken run's, bit for bit.

It saves after every other step, so that many kills meet a save. A third come at a random time from the start of the
process, and the rest at a random time after training has begun.

With --bucket the run is in an S3 bucket of a moto server on loopback. It is killed 20 times, and each time resumes as
on a new machine: with an empty home, cache, scratch and working folder. Uploads set its pace, so the later kills come
at a random time after its first new checkpoint, and it validates often, so that some meet the upload of a model.
"""

import argparse
import contextlib
import functools
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import fsspec
import numpy as np

import longrnn
from experiments.measure import command, heading, metrics, row
from experiments.sources import corpus
from longrnn.storage.lease import LEASE

KILLS = 50
BUCKET_KILLS = 20
URL = "s3://kills/run"
STEPS = 10_000
FLAGS = f"--hidden-size 32 --ngrams 1 --layers 2 --batch-size 16 --dropout 0.2 --steps {STEPS}"
DISK_FLAGS = "--eval-every 100 --save-every 2"
BUCKET_FLAGS = "--eval-every 20 --save-every 10"


def state(run: Path) -> list[object]:
    record = json.loads((run / "checkpoints" / str(STEPS) / "record" / "metadata").read_text())
    log = [(each["step"], each["loss"], each.get("valid_loss")) for each in metrics(run)]
    return [(run / "model" / "model.safetensors").read_bytes(), record["arrays_sha256"], log]


def kill(arguments: list[str], delay: Callable[[], object], *, early: bool, machine: Path | None = None) -> float:
    """Kill the command after a delay from its start or from training's, and give the seconds before the delay."""
    names = ("HOME", "XDG_CACHE_HOME", "TMPDIR", "LONGRNN_SCRATCH")
    environment = os.environ | (dict.fromkeys(names, str(machine)) if machine else {})
    call = [sys.executable, "-m", "longrnn", *arguments]
    start = time.perf_counter()
    with subprocess.Popen(call, stderr=subprocess.PIPE, text=True, cwd=machine, env=environment) as process:
        if not early:
            next((line for line in process.stderr or () if line.startswith("Compiled")), None)
        waited = time.perf_counter() - start
        delay()
        process.kill()
    if process.returncode != -9:
        raise SystemExit(f"The run ended by itself, with status {process.returncode}. If that is 0, raise its steps.")
    return waited


def compare(title: str, run: Path, unbroken: Path) -> bool:
    same = [a == b for a, b in zip(state(run), state(unbroken), strict=True)]
    heading(title, "Same model", "Same checkpoint", "Same log")
    row(*same)
    return all(same)


def on_disk(arguments: list[str], folder: Path) -> bool:
    rng = np.random.default_rng(0)
    moments = Counter[str]()
    run = folder / "killed"
    starting = 3.0
    for _ in range(KILLS):
        early = rng.random() < 1 / 3
        delay = functools.partial(time.sleep, rng.uniform(0, starting if early else 1.5))
        waited = kill([*arguments, str(run)], delay, early=early)
        starting = starting if early else waited
        saving = any(path.stat().st_mtime > time.time() - 1 for path in run.glob("checkpoints/.partial"))
        moments["while starting" if early else "inside a save" if saving else "between saves"] += 1
    reached = max(int(path.name) for path in run.glob("checkpoints/[0-9]*"))
    command(*arguments, run)
    return compare(f"{KILLS} kills, up to step {reached}: {dict(moments)}", run, folder / "unbroken")


@contextlib.contextmanager
def moto_server() -> Iterator[fsspec.AbstractFileSystem]:
    """Serve S3 on loopback, and point this process and its children at it, with dummy keys."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = {"endpoint_url": f"http://127.0.0.1:{port}", "key": "dummy", "secret": "dummy"}
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        del os.environ[name]
    os.environ.update(FSSPEC_S3=json.dumps(options), AWS_EC2_METADATA_DISABLED="true", no_proxy="127.0.0.1")
    os.environ.update(AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
    fsspec.config.conf["s3"] = options
    call = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not listens(port):
                if server.poll() is not None:
                    raise SystemExit("moto's server did not start. Install it with: pip install '.[dev]'")
                time.sleep(0.1)
            yield fsspec.filesystem("s3", use_listings_cache=False, **options)
        finally:
            server.kill()


def listens(port: int) -> bool:
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def checkpoints(s3: fsspec.AbstractFileSystem) -> tuple[list[int], bool]:
    """Give the steps that are wholly in the bucket, and whether part of another is."""
    files = [name.split("/", 4)[3:] for name in s3.find(f"{URL}/checkpoints")]
    whole = sorted(int(step) for step, name in files if name == "record/metadata")
    return whole, len({step for step, _ in files}) > len(whole)


def past_a_checkpoint(s3: fsspec.AbstractFileSystem, share: float) -> None:
    """Wait for a new checkpoint, and then for a share of the time that it took."""
    start = time.perf_counter()
    before = checkpoints(s3)[0][-1:]
    while checkpoints(s3)[0][-1:] == before:
        if time.perf_counter() - start > 300:
            return
        time.sleep(0.2)
    time.sleep(share * (time.perf_counter() - start))


def in_bucket(arguments: list[str], folder: Path) -> bool:
    rng = np.random.default_rng(0)
    moments = Counter[str]()
    starting = 3.0
    with moto_server() as s3:
        s3.mkdir("kills")
        for _ in range(BUCKET_KILLS):
            early = rng.random() < 1 / 3
            share = rng.random()
            sleep = functools.partial(time.sleep, share * starting)
            delay = sleep if early else functools.partial(past_a_checkpoint, s3, share)
            with tempfile.TemporaryDirectory(dir=folder) as machine:
                waited = kill([*arguments, URL], delay, early=early, machine=Path(machine))
            starting = starting if early else waited
            s3.pipe_file(f"{URL}/{LEASE}", b'{"renewed_at": 0}')  # so that the next need not wait for it to run out
            whole, torn = checkpoints(s3)
            if early:
                moment = "while starting"
            elif len(s3.glob(f"{URL}/model/.spare-*")) > 1:
                moment = "inside a model"
            else:
                moment = "inside a checkpoint" if torn else "elsewhere"
            moments[moment] += 1
            print(f"Killed {moment}, with the checkpoints {whole}.", file=sys.stderr)
            if s3.exists(f"{URL}/model/model.json"):
                longrnn.load(URL)
        command(*arguments, URL, "--save-every", 300)  # which changes none of its bits
        s3.get(URL, str(folder / "killed"), recursive=True)
    title = f"{BUCKET_KILLS} kills in a bucket, up to step {max(whole, default=0)}: {dict(moments)}"
    return compare(title, folder / "killed", folder / "unbroken")


def main(folder: Path, *, bucket: bool) -> bool:
    flags = f"{FLAGS} {BUCKET_FLAGS if bucket else DISK_FLAGS}".split()
    arguments = ["train", str(corpus("valid").resolve()), *flags, "--out"]
    command(*arguments, folder / "unbroken")
    return (in_bucket if bucket else on_disk)(arguments, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bucket", action="store_true", help="keep the run in a bucket")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not main(Path(scratch), bucket=options.bucket))
