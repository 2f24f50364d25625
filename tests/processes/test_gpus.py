"""Which GPUs a process takes, with a mock in place of the driver."""

from types import SimpleNamespace

import pytest

from longrnn import LongRNNError
from longrnn.hardware import cuda_driver
from longrnn.processes import gpus


@pytest.mark.parametrize(
    ("seen", "taken"),
    [
        (["a", "b", "c"], [[0], [0], [0]]),  # --gpus-per-task=1
        (["ab", "cd"], [[0, 1], [0, 1]]),  # a machine each
        (["abcd", "efgh", "abcd", "efgh"], [[0, 1], [0, 1], [2, 3], [2, 3]]),
        (["ab", "ba"], [[0], [0]]),
        (["abc", "abc", ""], [[0], [1], []]),
    ],
)
def test_processes_that_see_the_same_gpus_divide_them(seen, taken):
    assert gpus.divide(list(map(list, seen))) == taken


@pytest.mark.parametrize(("seen", "part"), [(["a", "a"], "0, 1 have 1 GPU"), (["ab", "bc"], "0 and 1 see some")])
def test_gpus_that_cannot_be_divided_are_refused(seen, part):
    with pytest.raises(LongRNNError, match=part):
        gpus.divide(list(map(list, seen)))


def driver(uuids):
    def write(pointer, value):
        pointer.contents.value = value

    return SimpleNamespace(
        cuInit=lambda flags: 0 if uuids else 100,
        cuDeviceGetCount=lambda count: write(count, len(uuids)),
        cuDeviceGet=write,
        cuDeviceGetUuid_v2=lambda uuid, device: setattr(uuid, "raw", uuids[device].encode() * 16),
    )


@pytest.mark.parametrize(
    ("own", "other", "environment", "expected"),
    [
        ("b", "a", {}, {"jax_cuda_visible_devices": "0"}),
        ("abcd", "abcd", {}, {"jax_cuda_visible_devices": "2,3"}),
        ("ab", "ab", {"JAX_LOCAL_DEVICE_IDS": "0"}, {}),
        ("", "", {}, {}),
    ],
)
def test_the_second_process_on_a_machine_tells_jax_its_own(own, other, environment, expected, monkeypatch):
    settings = {}
    config = SimpleNamespace(update=settings.__setitem__, values={"jax_platforms": "cuda,cpu"})
    monkeypatch.setattr(gpus, "jax", SimpleNamespace(config=config))
    monkeypatch.setattr(gpus, "os", SimpleNamespace(environ=environment))
    monkeypatch.setattr(cuda_driver.ctypes, "CDLL", lambda name: driver(own))
    gpus.take_own(1, lambda uuids: [[(letter.encode() * 16).hex() for letter in other], uuids])
    assert settings == expected
