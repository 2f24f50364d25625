"""`longrnn report` over several runs."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.report.test_pages import HOSTILE, Page
from tests.support import snapshot


def copy_with(run, folder, **settings):
    """Copy a run, as if it had been planned with other settings."""
    shutil.copytree(run, folder)
    plan = json.loads((folder / "plan.json").read_text())
    plan["settings"] |= settings
    (folder / "plan.json").write_text(json.dumps(plan))
    return folder


def differing(source):
    """Give the rows of the table of settings, by setting."""
    rows = re.findall(r"<tr>(<td>.*?)</tr>", source.partition("Settings that differ")[2])
    cells = ([Page(cell).all for cell in re.findall(r"<td>(.*?)</td>", row)] for row in rows)
    return {name: values for name, *values in cells}


def test_runs_are_compared_by_their_curves_their_scores_and_the_settings_that_differ(
    cli, trained, unbroken, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    before = snapshot(trained)
    assert Path(cli("report", trained, unbroken / "model").out.strip()).resolve() == tmp_path / "comparison.html"
    source = (tmp_path / "comparison.html").read_text()
    assert {chart.count("<path") for chart in re.findall(r"<svg.*?</svg>", source, re.DOTALL)} == {2}
    for run in (trained, unbroken):
        assert f"{run.parent.name}/run" in source
        assert f"{json.loads((run / 'validation.json').read_text())['f1']:.2%}" in source
    settings = differing(source)
    assert settings["batch_size"] == ["8", "4"]
    assert "training data" in settings
    assert "hidden_size" not in settings
    assert "may not be comparable" in source
    assert snapshot(trained) == before


def test_names_and_settings_stay_text(cli, unbroken, tmp_path):
    name = '<img src=x onerror="alert(1)">'
    other = copy_with(unbroken, tmp_path / name, label_column=HOSTILE)
    assert cli("report", unbroken, other, "--out", tmp_path / "both.html").status == 0
    source = (tmp_path / "both.html").read_text()
    page = Page(source)
    assert not {"img", "script", "link"} & set(page.tags)
    assert name in page.all
    assert differing(source) == {"label_column": ["\N{EN DASH}", HOSTILE]}
    assert "may not be comparable" not in source


def test_numbers_are_rounded_unless_that_hides_a_difference(cli, unbroken, tmp_path):
    other = copy_with(unbroken, tmp_path / "other", lr=0.0123456789, dropout=0.3000001)
    assert cli("report", unbroken, other, "--out", tmp_path / "both.html").status == 0
    settings = differing((tmp_path / "both.html").read_text())
    assert settings["lr"][1] == "0.01235"
    assert settings["dropout"] == ["0.3", "0.3000001"]


def test_a_run_without_a_row_yet_is_compared_too(cli, unbroken, tmp_path):
    begun = copy_with(unbroken, tmp_path / "begun")
    (begun / "metrics.jsonl").write_text('{"step": 1')
    (begun / "validation.json").unlink()
    assert cli("report", begun, unbroken, "--out", tmp_path / "both.html").status == 0
    source = (tmp_path / "both.html").read_text()
    assert {chart.count("<path") for chart in re.findall(r"<svg.*?</svg>", source, re.DOTALL)} == {1}
    assert "These runs have the same settings and data." in source


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "absent is not a run folder"),
        (["--out", "run.json"], "is not an HTML file"),
        (["--out", "absent/a.html"], "the folder absent does not exist"),
    ],
)
def test_a_bad_run_or_output_is_refused(cli, unbroken, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = cli("report", unbroken, *arguments)
    assert result.status == 2
    assert message in result.err
    assert not list(tmp_path.iterdir())
