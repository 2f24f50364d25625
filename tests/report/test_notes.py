"""What the commands say beside their results: the plan, details, and warnings about the data."""

import dataclasses
import logging
import re
from pathlib import Path

import pytest

from longrnn import Plan
from longrnn.data.warnings import TRAINING, VALIDATION, about, merged
from longrnn.report.kernel import fall_back_note, note_kernel
from longrnn.report.notes import showing_log
from longrnn.report.plan import label_table, summary
from longrnn.storage.run_folder import RunFolder
from tests.support import toy_text, write_files

FIXTURES = Path(__file__).parents[1] / "fixtures"
PLAN = Plan(**RunFolder(FIXTURES / "v2-stride-crf" / "run").noted("plan"))


def test_the_kernel_waits_for_verbose_which_lasts_for_one_command(cli, trained, model, tmp_path):
    tag = "tag", trained, *write_files(tmp_path, {"a.txt": toy_text(500)})
    assert (fall_back_note(model.kernel) or f"Kernel: {model.kernel}.") in cli(*tag, "--verbose").err
    assert not re.search("Kernel:|Compiling", cli(*tag).err)


def test_a_fall_back_is_told_without_verbose_and_a_compilation_is_not(capsys):
    with showing_log():
        logging.getLogger("longrnn.kernels.build").info("Compiling")
        note_kernel("native (avx2)")
        note_kernel("portable")
        assert capsys.readouterr().err == ""
        logging.getLogger("longrnn.kernels.choice").warning("slow")
        note_kernel("portable (no compiler (c++) was found)")
    first, second = capsys.readouterr().err.splitlines()
    assert first == "Warning: slow"
    assert second.endswith("slower: no compiler (c++) was found.")


def test_the_plans_time_is_no_bound_and_its_kernel_and_windows_are_details():
    plan = dataclasses.replace(
        PLAN, seconds_per_step=0.522, steps_per_epoch=1954, most_steps=1500, device="cpu, float32, kernel native (avx2)"
    )
    plain = "\n".join(summary(plan, details=False))
    assert "Time: roughly 522 ms a step, 17 min an epoch and 13 min for the limit of 1,500 steps" in plain
    assert not re.search("(?i)kernel|native|window|remat|lane", plain)
    assert re.search(r"(?s)Kernel: native \(avx2\).*Windows: ", "\n".join(summary(plan, details=True)))
    slow = dataclasses.replace(plan, device="cpu, float32, kernel portable (no compiler)", fits=False)
    assert re.search("(?s)slower: no compiler.*MiB needed", "\n".join(summary(slow, details=False)))


@pytest.mark.parametrize(("verbose", "count"), [(False, 1), (True, 3)])
def test_seams_and_expected_warnings_wait_for_verbose(capsys, verbose, count):
    log = logging.getLogger("longrnn.fitting")
    with showing_log(verbose=verbose, expected="improving"), showing_log():
        log.warning("Skipped.")
        log.warning("Still improving.")
        log.info("Seams took 3 rounds.")
    lines = ["Warning: Skipped.", "Warning: Still improving.", "Seams took 3 rounds."]
    assert capsys.readouterr().err.splitlines() == lines[:count]


def test_a_flaw_of_both_parts_is_told_once_and_others_stay_apart():
    apart = [f"{TRAINING}Gaps: 3.", f"{VALIDATION}Gaps: 4.", "Neither."]
    assert merged([f"{TRAINING}Odd.", *apart, f"{VALIDATION}Odd."]) == ["Training and validation data: Odd.", *apart]


def test_a_warning_names_its_part_and_many_alike_are_cut_short(capsys):
    log = logging.getLogger("longrnn.fitting")
    with showing_log(), about(VALIDATION), about(TRAINING):
        for number in range(9):
            log.warning(f"{number}.csv is 100% odd.")
        log.warning("z.csv is even.")
    first, _, third, other = capsys.readouterr().err.splitlines()
    assert first == "Warning: Validation data: 0.csv is 100% odd."
    assert "Further messages" in third and other.endswith("z.csv is even.")


def test_the_plan_shows_each_labels_events_in_both_parts_and_what_was_understood():
    labels = {f"l{n}": {"spans": n, "positions": 2 * n} for n in range(1, 21)}
    train = {"documents": 2, "positions": 100_000, "labels": labels, "understood": ["Labels count seconds."]}
    valid = train | {"documents": 1, "positions": 80, "labels": {"l20": labels["l20"]}}
    plan = dataclasses.replace(PLAN, data={"train": train, "valid": valid}, features=["x"])
    headers, rows = label_table(plan, 4)
    assert headers == ["label", "training events", "of the time", "validation events", "of the time"]
    assert [row[0] for row in rows] == ["l20", "l19", "(16 more)", "l2", "l1"]
    assert (rows[0][1:], rows[-1][1:]) == (["20", "0.04%", "20", "50%"], ["1", "0.002%", "0", "0%"])
    data, understood, other, *_ = summary(plan, details=False)
    assert data == "Data: 100,000 rows in 2 documents for training, and 80 rows in 1 document for validation."
    assert understood == "Labels count seconds." != other
