import dataclasses

import pytest

from longrnn.report.scores import show_scores
from longrnn.report.terminal import showing_progress
from longrnn.report.text import console
from longrnn.system.stages import watching
from tests.report.test_notes import PLAN
from tests.support import toy_text, write_files


@pytest.mark.parametrize("sequential", [False, True])
def test_tagging_says_how_far_it_has_come(model, sequential):
    seen = []
    with watching(lambda name, share_done: seen.append(share_done)):
        model.tag(toy_text(8000), window=256, sequential=sequential)
    shares = [share for share in seen if share is not None]
    assert shares == sorted(shares) and shares[0] < 0.5 and shares[-1] == 1


def test_a_bar_shows_only_on_a_terminal_that_the_results_do_not_share(cli, trained, tmp_path, monkeypatch):
    tag = "tag", trained, *write_files(tmp_path, {"a.txt": toy_text(500)})
    assert "running" not in cli(*tag, "--out", tmp_path / "a.jsonl").err
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "running" in cli(*tag, "--out", tmp_path / "a.jsonl").err
    assert "running" not in cli(*tag).err


@pytest.mark.parametrize(
    ("metric", "features", "columns", "title"),
    [("macro_f1", None, "span F1  macro F1", "macro F1"), ("loss", ["x"], "row macro F1", "val loss")],
)
def test_the_score_that_chooses_the_model_is_shown_and_spans_of_rows_are_not(capsys, metric, features, columns, title):
    scores = dict.fromkeys(["loss", "f1", "macro_f1", "position_macro_f1"], 0.5)
    with showing_progress(quiet=False) as listener:
        listener.planned(dataclasses.replace(PLAN, settings=PLAN.settings | {"metric": metric}, features=features), 1)
        listener.evaluated({"step": 2} | {f"valid_{name}": value for name, value in scores.items()}, True)
        listener.finished("2 steps", {"step": 2} | scores)
    err = capsys.readouterr().err
    assert f"step  val loss  {columns}\n" in err and f"the best by {title} (val loss 0.5000" in err


def test_a_regressions_errors_are_shown_and_its_loss_is_not_in_nats(capsys):
    show_scores(console(), {"positions": 9, "loss": 0.5, "rmse": 12.34, "mae": 7.5, "r2": 0.25}, by_row=True)
    shown = " ".join(capsys.readouterr().out.split())
    assert "loss 0.5000 RMSE 12.34 MAE 7.5 R2 0.2500" in shown
