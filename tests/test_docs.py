import json
import re
import runpy
from importlib.util import find_spec
from pathlib import Path

import pytest

import longrnn
from longrnn.cli import COMMANDS
from tests.support import TINY, metrics, toy_documents, write_files, write_jsonl

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)
    assert len(examples) == 9
    exec("\n".join(example for example in examples if "import torch" not in example or find_spec("torch")), {})


@pytest.mark.slow
def test_the_readmes_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train = longrnn.train
    monkeypatch.setattr(longrnn, "train", lambda *arguments, **settings: train(*arguments, **settings, steps=4))
    for part in ("train", "test"):
        write_jsonl(tmp_path / f"{part}.jsonl", toy_documents(40))
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec("\n".join(examples), {})
    assert [metrics(tmp_path / "runs" / name)[-1]["step"] for name in ("a", "own")] == [4, 4]


def test_the_commands_in_the_docs_take_their_flags(cli):
    pages = "\n".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    lines = re.findall(r"^(?:srun )?longrnn (\w+)(.*)", pages.replace("\\\n", ""), re.MULTILINE)
    helps = {command: cli(command, "--help-all").out for command in COMMANDS}
    assert {command for command, _ in lines} >= set(COMMANDS) - {"demo"}
    for command, rest in lines:
        for flag in re.findall(r"--[a-z-]+", rest):
            assert re.search(rf"{flag}\b(?!-)", helps[command]), (command, flag)


def test_the_first_models_commands_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "first-model.md").read_text()
    record, commands = (re.findall(rf"```{kind}\n(.*?)```", page, re.DOTALL)[0] for kind in ("json", "sh"))
    write_files(tmp_path, {"train.jsonl": record, "test.jsonl": record, "new.txt": "Ada met Bob."})
    for line in commands.splitlines():
        brief = ["--steps", 40, "--batch-size", 1, "--bptt", 16] * ("train.jsonl" in line)
        assert cli(*line.split()[1:], *brief).status == 0, line
    assert json.loads((tmp_path / "tagged.jsonl").read_text())["spans"][1]["end"] == 11


@pytest.mark.slow
def test_the_scripts_with_their_own_head_and_loss_are_short_and_learn(tmp_path):
    train, test = (write_jsonl(tmp_path / f"{n}.jsonl", toy_documents(200, n)) for n in range(2))
    scripts = [ROOT / "examples" / f"own_{name}.py" for name in ("classifier", "regression")]
    assert all(len(script.read_text().splitlines()) < 60 for script in scripts)
    classifier, regression = (runpy.run_path(str(script))["main"] for script in scripts)
    assert classifier(train, test, 150) > 0.95
    assert regression(150) < 0.3


@pytest.mark.slow
def test_the_optuna_search_is_short_and_prunes(tmp_path, monkeypatch):
    train = longrnn.train
    monkeypatch.setattr(longrnn, "train", lambda *arguments, **settings: train(*arguments, **settings | TINY))
    script = ROOT / "examples" / "optuna_search.py"
    assert len(script.read_text().splitlines()) < 30
    data = write_jsonl(tmp_path / "a.jsonl", toy_documents(40))
    study = runpy.run_path(str(script))["main"](data, tmp_path, trials=4, steps=8)
    pruned = [trial for trial in study.trials if trial.state.name == "PRUNED"]
    assert pruned
    assert all(metrics(tmp_path / str(trial.number))[-1]["step"] == trial.last_step < 8 for trial in pruned)


def test_links_lead_to_pages_and_headings():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page, anchor)
