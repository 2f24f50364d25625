import numpy as np
import pytest

import longrnn
from longrnn import Document
from longrnn.report.tables import show_scores
from longrnn.report.text import console
from longrnn.system.stages import watching
from tests.support import TINY, flags, toy_documents, toy_text, write_files, write_jsonl


@pytest.mark.parametrize("sequential", [False, True])
def test_tagging_says_how_far_it_has_come(model, sequential):
    seen = []
    with watching(lambda name, share_done: seen.append(share_done)):
        model.tag(toy_text(40_000), window=1024, sequential=sequential)
    shares = [share for share in seen if share is not None]
    assert shares == sorted(shares) and shares[0] < 0.5 and shares[-1] == 1


def test_a_bar_shows_only_on_a_terminal_that_the_results_do_not_share(cli, trained, tmp_path, monkeypatch):
    tag = "tag", trained, *write_files(tmp_path, {"a.txt": toy_text(500)})
    assert "running" not in cli(*tag, "--out", tmp_path / "a.jsonl").err
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert "running" in cli(*tag, "--out", tmp_path / "a.jsonl").err
    assert "running" not in cli(*tag).err


def test_the_score_that_chooses_the_model_is_shown_and_spans_of_rows_are_not(cli, tmp_path, capsysbinary):
    data, settings = write_jsonl(tmp_path / "a.jsonl", toy_documents(40)), TINY | {"steps": 2, "batch_size": 2}
    err = cli("train", data, "--out", tmp_path / "a", "--metric", "macro_f1", *flags(settings)).err
    assert "span F1  macro F1" in err and "the best by macro F1" in err
    longrnn.train(Document(np.arange(40.0), target=["a", "b"] * 20), tmp_path / "b", **settings | {"ngrams": 1})
    err = capsysbinary.readouterr().err.decode()
    assert "the best by val loss" in err and "span F1" not in err


def test_many_files_with_one_flaw_give_a_few_warnings_and_another_flaw_still_shows(cli, tmp_path):
    files = {f"{n}.csv": "when,x,label\nnow,1,a\n" for n in range(9)} | {"z.csv": "who,x,label\nme,1,a\n"}
    write_files(tmp_path, files)
    err = cli("plan", tmp_path, "--memory", "1MiB").err
    assert (err.count("'when'"), err.count("Further messages"), err.count("'who'")) == (3, 1, 1)


def test_a_regressions_errors_are_shown_and_its_loss_is_not_in_nats(capsys):
    show_scores(console(), {"positions": 9, "loss": 0.5, "rmse": 12.34, "mae": 7.5, "r2": 0.25}, by_row=True)
    shown = " ".join(capsys.readouterr().out.split())
    assert "loss 0.5000 RMSE 12.34 MAE 7.5 R2 0.2500" in shown
