"""No group is on both sides of a split, and folds are scored by models that never saw them."""

import dataclasses
import json

import numpy as np
import pytest

import longrnn
from longrnn import Document, LongRNNError
from longrnn.config import Reading
from longrnn.data.groups import folds_of
from longrnn.data.holdout import split
from longrnn.data.read import read_inputs, read_labelled
from longrnn.tasks.classify import reading
from longrnn.tasks.classify.holdout import held_out
from tests.support import TINY, toy_documents, write_files

GROUPED = [dataclasses.replace(each, group=f"p{number % 7}") for number, each in enumerate(toy_documents(70))]
QUICK = TINY | {"steps": 4, "eval_every": 2, "crf": False, "quiet": True}


@pytest.mark.parametrize("seed", range(4))
def test_validation_takes_whole_groups(seed):
    train, valid = split(read_labelled(GROUPED, Reading()), 0.3, seed)
    assert len(valid.present_groups()) == 2 == valid.documents / 10
    assert len(train.present_groups()) == 5 and not {*train.present_groups()} & {*valid.present_groups()}
    labelled = [Document(f"t{n}", label="rare" if n == 3 else "ab"[n % 2], group=n % 7) for n in range(70)]
    held = held_out(reading.read(labelled, Reading()), 0.3, seed, by_class=True).reshape(10, 7)
    assert (held == held[0]).all() and held[0].sum() == 2 and not held[0, 3]


def test_a_name_in_another_case_is_the_same_group():
    names = ["Ann", "ann", "bob", "ANN.", "a", "A"]
    documents = [dataclasses.replace(each, group=name) for each, name in zip(GROUPED, names, strict=False)]
    assert read_labelled(documents, Reading()).groups_between(0, 6).tolist() == [0, 0, 1, 0, 2, 3]
    with pytest.raises(LongRNNError, match=r"The groups \['ann'\] are in both"):
        longrnn.plan(documents[0], valid=documents[1])


def test_one_group_gives_no_validation_and_a_shared_one_is_refused():
    assert split(read_labelled(GROUPED[::7], Reading()), None, 0)[1] is None
    with pytest.raises(LongRNNError, match=r"The groups \['p6'\] are in both"):
        longrnn.plan(GROUPED[:14], valid=GROUPED[20])


@pytest.mark.parametrize(
    "files",
    [
        {"a.jsonl": "".join(json.dumps({"text": "x", "Who": who}) + "\n" for who in (1, 2, 1))},
        {"a.csv": "text;who;label\nx; 1;a\ny;2;b\nz;1;a\n"},
        {"a.csv": "night,who,x\nn1,1,0.5\nn1,1,0.7\nn1,2,0.1\nn2,1,0.2\n"},
    ],
)
def test_groups_are_read_from_records_and_tables_and_are_no_feature(files, tmp_path):
    write_files(tmp_path, files)
    settings = Reading(group_column="who", document_column="night" if "night" in str(files) else None)
    raw = read_inputs(tmp_path, settings)
    assert (raw.group_names, raw.groups.read().tolist()) == (["1", "2"], [0, 1, 0]) and raw.features in (None, ["x"])
    with pytest.raises(LongRNNError, match="'whom'"):
        read_inputs(
            tmp_path, settings.replace(group_column="whom", text_column="text" if "text" in str(files) else None)
        )


def test_a_table_of_labels_may_give_them(tmp_path):
    write_files(tmp_path, {"a.txt": "x", "b.txt": "y", "labels.csv": "id,speaker,label\nb,ann,no\na,bob,yes\n"})
    data = reading.read(tmp_path, Reading.of(group_column="speaker", labels=tmp_path / "labels.csv"))
    assert data.inputs.group_names == ["bob", "ann"]


def test_folds_keep_equal_documents_together_and_share_out_each_class():
    data = reading.read([Document(f"t{n % 30}", label=n % 30 < 6) for n in range(60)], Reading())
    first, second = (folds_of(data.inputs, 3, seed, data.which) for seed in range(2))
    assert (first[:30] == first[30:]).all() and (first != second).any()
    assert np.bincount(first).tolist() == [20] * 3 and np.bincount(first[:6]).tolist() == [2] * 3


def test_each_fold_is_scored_by_a_model_without_it_and_the_whole_resumes(tmp_path):
    def interrupt(row):
        rows.append(row)
        if len(rows) == 3:
            raise KeyboardInterrupt

    rows = []
    own = {"metrics": {"count": lambda targets, _: len(targets)}}
    with pytest.raises(KeyboardInterrupt):
        longrnn.cross_validate(iter(GROUPED), tmp_path / "cut", 3, callbacks=[interrupt], **own, **QUICK)
    cut, whole = (
        longrnn.cross_validate(iter(GROUPED), tmp_path / name, 3, **own, **QUICK) for name in ("cut", "whole")
    )
    assert cut.scores == whole.scores and sorted(sum(whole.groups, [])) == [f"p{n}" for n in range(7)]  # noqa: RUF017
    assert 3 * whole.mean["count"] == pytest.approx(sum(len(each.content) for each in GROUPED))
    assert whole.std["loss"] == pytest.approx(np.std([each["loss"] for each in whole.scores]))
    fold = [each for each in GROUPED if each.group in whole.groups[1]]
    assert longrnn.load(whole.runs[1]).evaluate(fold)["loss"] == pytest.approx(whole.scores[1]["loss"])
    trained = json.loads((tmp_path / "whole/fold-2/run.json").read_text())["data"]["training data"]
    assert trained["positions"] + whole.scores[1]["count"] == sum(len(each.content) for each in GROUPED)
    assert "3 folds" in (tmp_path / "whole/report.html").read_text()
    with pytest.raises(LongRNNError, match="training data has changed"):
        longrnn.cross_validate(GROUPED, tmp_path / "whole", 2, **QUICK)
    with pytest.raises(LongRNNError, match="holds something other than the runs of folds"):
        longrnn.cross_validate(GROUPED, whole.runs[0], 2, **QUICK)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["classify", "regress", "lm"])
def test_the_command_cross_validates_other_tasks(kind, tmp_path, cli):
    rows = "".join(f"{n % 11}x{n}y,{n // 10},{'ab'[n % 2]}\n" for n in range(40))
    numbers = "".join(f"{n % 11 / 3},{n // 10},{n % 7 / 2}\n" for n in range(40))
    write_files(tmp_path, {"a.csv": "x,who,y\n" + numbers if kind == "regress" else "text,who,label\n" + rows})
    task = {"regress": ["--target-columns", "y"], "lm": ["--task", "lm"]}.get(kind, [])
    for _ in range(2):
        flags = ["--folds", 2, "--group-column", "who", "--steps", 2, "--hidden-size", 4, *task]
        result = cli("train", tmp_path, "--out", tmp_path / "folds", *flags)
        assert result.status == 0 and "deviation" in result.out, result.err
    assert sorted(map(len, json.loads((tmp_path / "folds/folds.json").read_text())["groups"])) == [2, 2]


def test_fewer_groups_than_folds_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(LongRNNError, match=r"only 7 groups.*Pass folds=7"):
        longrnn.cross_validate(GROUPED, tmp_path / "a", 8)
    with pytest.raises(LongRNNError, match="at least 2"):
        longrnn.cross_validate(GROUPED, tmp_path / "a", 1)
    assert not list(tmp_path.iterdir())
