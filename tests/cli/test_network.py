import json
import sys

import pytest

import longrnn
from longrnn.cli import training
from longrnn.cli.network import import_network
from tests.networks import Small
from tests.support import toy_documents, write_files, write_jsonl

FILES = {
    "own_nets.py": "import dataclasses\nfrom own_sizes import WIDTH\n"
    "@dataclasses.dataclass\nclass Net:\n    width: 'int' = WIDTH\n",
    "own_sizes.py": "WIDTH = 7\n",
    "own_broken.py": "x = 1\nimport own_absent\n",
    "own_script.py": "import sys\nsys.exit(0)\n",
    "own_unparsed.py": "class Net(\n",
    "a.toml": 'network = "own_nets:Net"\n',
}


class Called(Exception):
    """Ends a command at the function that it calls."""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    write_files(tmp_path, FILES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


@pytest.mark.parametrize("given", ["own_nets:Net", "own_nets.py:Net"])
@pytest.mark.parametrize("command", ["train a --out b", "plan a", "tag m a", "eval m a", "generate m", "translate m a"])
def test_each_command_imports_the_network_and_passes_it_on(cli, monkeypatch, command, given):
    def called(*arguments, **keywords):
        raise Called((keywords or arguments[-1])["network"])

    for owner, name in ((training, "fit"), (longrnn, "plan"), (longrnn, "load")):
        monkeypatch.setattr(owner, name, called)
    with pytest.raises(Called) as call:
        cli(*command.split(), "--network", given)
    assert call.value.args[0]().width == 7


def test_a_file_elsewhere_finds_its_neighbours_and_replaces_no_module(folder, monkeypatch):
    (folder / "own_nets.py").rename(folder / "json.py")
    monkeypatch.chdir("/")
    assert import_network(f"{folder}/json.py:Net")().width == 7
    assert sys.modules["json"] is json and sys.path[0] != str(folder)


@pytest.mark.parametrize(
    ("given", "part"),
    [
        ("own_nets", "Write it like module:Net"),
        ("own_nets:", "Write it like module:Net"),
        ("own_net:Net", "no module own_net is in"),
        ("own_net.py:Net", "there is no file own_net.py"),
        ("own_nets:Nett", "own_nets has no Nett. It defines Net."),
        ("own_nets:WIDTH", "which is 7"),
        ("own_broken:Net", "own_broken.py, line 2: ModuleNotFoundError: No module named 'own_absent'"),
        ("own_script.py:Net", "own_script.py, line 2: SystemExit"),
        ("own_unparsed:Net", "(own_unparsed.py, line 1)"),
    ],
)
def test_a_network_that_cannot_be_imported_is_refused(cli, given, part):
    result = cli("plan", "a", "--network", given)
    assert result.status == 2 and result.err.startswith(f"--network is '{given}'") and part in result.err, result.err


@pytest.mark.slow
def test_a_model_is_trained_and_used_with_its_network_and_never_imports_it_by_itself(cli, folder):
    (folder / "own_small.py").write_text("from tests.networks import Small\n")
    data = write_jsonl(folder / "a.jsonl", toy_documents(8))
    own = ("--network", "own_small:Small")
    assert cli("train", data, "--out", "run", "--steps", 2, "--batch-size", 2, "--bptt", 8, *own).status == 0
    scores = json.loads(cli("eval", "run", data, "--json", *own).out)
    assert scores["loss"] == pytest.approx(longrnn.load("run", network=Small).evaluate(data)["loss"])
    assert len(cli("tag", "run", data, *own).out.splitlines()) == 8
    del sys.modules["own_small"]
    refused = cli("tag", "run", data)
    assert refused.status == 2 and "--network" in refused.err and "own_small" not in sys.modules


def test_advice_for_an_own_network_names_none_of_the_built_in_ones_sizes():
    advice = longrnn.plan(toy_documents(8), network=Small, memory="1MiB").advice
    assert advice.endswith("or a smaller network.") and "hidden" not in advice and "layers" not in advice


def test_a_config_file_cannot_name_a_network(cli):
    result = cli("plan", "a", "--config", "a.toml")
    assert result.status == 2 and "a.toml, line 1: There is no setting 'network'" in result.err
    assert "own_nets" not in sys.modules
