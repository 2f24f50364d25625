import json

from tests.support import run_python

FAILING_WRITES = """
import json, logging, resource, signal, sys, time
from pathlib import Path
import numpy as np
from longrnn.errors import RunError
from longrnn.storage.checkpoints import Checkpoints

def host():
    return [logging.getLogger("absl").level, len(logging.root.handlers), logging.root.level, id(sys.unraisablehook)]

folder, before, hooks, failures = Path(sys.argv[1]), host(), set(), 0
rng = np.random.default_rng(0)
arrays = {f"a{n}": rng.random(20_000, np.float32) for n in range(80)}
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
for limit in [200, 1000, 5000, 50_000] * 2:  # bytes in a file: each fails at another stage of the write
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    try:
        with Checkpoints(folder) as saver:
            hooks.add(id(sys.unraisablehook))
            saver.save(1, arrays, {})
    except RunError as error:
        failures += "File too large" in str(error)
time.sleep(0.3)  # for any write that was left behind to show itself
print(json.dumps([failures, host() == before, hooks == {before[-1]}, [path.name for path in folder.iterdir()]]))
"""


def test_a_failed_write_leaves_nothing_running_and_the_process_as_it_was(tmp_path):
    result = run_python("-c", FAILING_WRITES, tmp_path)
    assert result.stderr == ""
    assert json.loads(result.stdout) == [8, True, True, []]
