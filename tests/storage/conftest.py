from types import SimpleNamespace

import pytest

from longrnn import fitting


@pytest.fixture
def reads(monkeypatch):
    """Has an entry for each time that a run's data is read."""
    found, read = [], fitting.Job.read
    monkeypatch.setattr(fitting.Job, "read", lambda *arguments: found.append(arguments) or read(*arguments))
    return found


@pytest.fixture
def start(monkeypatch):
    """Start or resume a run with its folder and its data, but plan and train nothing. Gives what it would train on."""
    runs = []

    def keep(job, dataset, cluster, record):
        runs.append(SimpleNamespace(config=job.config, dataset=dataset, record=record))
        return SimpleNamespace(prepare=lambda *_: True, train=lambda *_: None)

    def begin(data, run, valid=None, **given):
        with monkeypatch.context() as patch:
            patch.setattr(fitting.Job, "run", keep)
            patch.setattr(fitting, "write_report", lambda _: None)
            fitting.fit(data, run, valid, given, quiet=True)
        (run / "model").mkdir(exist_ok=True)  # which makes it a run with results
        return runs[-1]

    return begin
