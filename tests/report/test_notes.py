"""What the commands say beside their results: the plan, details, and warnings about the data."""

import dataclasses
import json
import logging
import re
from pathlib import Path

import pytest

from longrnn import Plan
from longrnn.data.warnings import TRAINING, VALIDATION, about, merged
from longrnn.fitting import Job
from longrnn.report.kernel import fall_back_note, note_kernel
from longrnn.report.notes import as_details, show_details, showing_log
from longrnn.report.tables import summary
from longrnn.runtime import predictor
from longrnn.stitch.parallel import Repairs
from tests.support import toy_text, write_files

FIXTURES = Path(__file__).parents[1] / "fixtures"
PLAN = Plan(**json.loads((FIXTURES / "v2-stride-crf" / "run" / "plan.json").read_text()))


def test_the_kernel_waits_for_verbose_which_lasts_for_one_command(cli, trained, model, tmp_path):
    tag = "tag", trained, *write_files(tmp_path, {"a.txt": toy_text(500)})
    assert (fall_back_note(model.kernel) or f"Kernel: {model.kernel}.") in cli(*tag, "--verbose").err
    assert not re.search("Kernel:|Compiling", cli(*tag).err)


@pytest.mark.parametrize("verbose", [False, True])
def test_seams_wait_for_verbose(capsys, verbose):
    with showing_log():
        if verbose:
            show_details()
        predictor._report([Repairs(rounds=3, positions=9, settled=True)], 10)
    assert bool(capsys.readouterr().err) == verbose


def test_a_fall_back_is_told_without_verbose_and_a_compilation_is_not(capsys):
    with showing_log():
        logging.getLogger("longrnn.kernels.build").info("Compiling")
        note_kernel("native (avx2)")
        note_kernel("portable")
        assert capsys.readouterr().err == ""
        logging.getLogger("longrnn.kernels.choice").warning("slow")
        note_kernel("portable (no compiler (c++) was found)")
        predictor._report([Repairs(rounds=3, positions=9, settled=False)], 10)
    first, second, third = capsys.readouterr().err.splitlines()
    assert first == "Warning: slow"
    assert second.endswith("slower: no compiler (c++) was found.")
    assert "plain sweeps took over" in third


def test_a_command_may_take_a_warning_for_a_detail(capsys):
    log = logging.getLogger("longrnn.training.loop")
    with showing_log():
        with as_details("improving"):
            log.warning("Still improving, quietly.")
            log.warning("Skipped.")
        log.warning("Still improving.")
        show_details()
        with as_details("improving"):
            log.warning("Still improving, on request.")
    assert (
        capsys.readouterr().err
        == "Warning: Skipped.\nWarning: Still improving.\nWarning: Still improving, on request.\n"
    )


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


@pytest.mark.parametrize(
    ("training", "validation", "expected"),
    [
        ("Two labels are alike.", "Two labels are alike.", "Training and validation data: Two labels are alike."),
        ("Gaps: 1,200 of 9,000.", "Gaps: 3 of 90.", "Gaps: 1,200 of 9,000. Likewise in the validation data (3 of 90)."),
        ("a.csv: odd.", "in/b.csv: odd.", "a.csv: odd. Likewise in the validation data (in/b.csv)."),
        (
            "a.ann, line 3 and on: cut: 2. The first is 'x'.",
            "b.ann, line 9 and on: cut: 2. The first is 'y'.",
            "a.ann, line 3 and on: cut: 2. The first is 'x'. Likewise in the validation data (b.ann, line 9, the first "
            "is 'y').",
        ),
    ],
)
def test_a_flaw_of_both_parts_is_told_once(training, validation, expected):
    for order in (1, -1):
        (warning,) = merged([TRAINING + training, VALIDATION + validation][::order])
        assert warning.removeprefix(TRAINING) == expected


def test_different_flaws_stay_apart():
    warnings = [
        f"{TRAINING}Unused: 'a1'.",
        f"{TRAINING}a.csv: Gaps: 3.",
        f"{TRAINING}b.csv: Gaps: 4.",
        f"{VALIDATION}Unused: 'a2'.",
        "Labels only in validation: 'b'.",
        "Neither.",
    ]
    assert merged(warnings) == warnings


def test_warnings_that_wait_are_not_lost_to_an_error(capsys):
    with pytest.raises(ZeroDivisionError), showing_log(), about(VALIDATION), about(TRAINING):
        logging.getLogger("longrnn.data.read").warning("100% odd.")
        raise ZeroDivisionError
    assert capsys.readouterr().err == "Warning: Validation data: 100% odd.\n"


def table(rows, gaps, *, more=""):
    return (
        "x,y,label\n"
        + "".join(f"{n % 7},{n * n % 5},{'' if n < gaps else 'ab'[n // 5 % 2]}\n" for n in range(rows))
        + more
    )


def test_the_plan_names_the_part_of_each_warning_once(cli, tmp_path):
    train, valid = write_files(tmp_path, {"a.csv": table(60, 4), "b.csv": table(30, 2, more=",1,a\n")})
    result = cli("plan", train, "--valid", valid, "--memory", "1MiB")
    unlabelled, gap = re.findall("Warning: (.*)", result.out + result.err)
    assert re.fullmatch(
        r"Training data: Rows without a label.*: 4\. Likewise in the validation data \(2\)\.", unlabelled
    )
    assert gap.startswith("Validation data: Gaps in features")


def prepared_warnings(given, train, valid):
    job = Job(given)
    return job.prepare(job.read(train, valid, {})).warnings


def test_the_warnings_that_a_plan_keeps_name_their_part_once(tmp_path):
    def genome(name, bases):
        genes = "".join(f"c\t.\tCDS\t{start}\t{start + 29}\t.\t+\t0\tID=g{start}\n" for start in (1, 19))
        return write_files(tmp_path, {f"{name}.fa": f">c\n{bases * 30}\n", f"{name}.gff3": genes})

    warnings = prepared_warnings({"task": "tag"}, genome("a", "ATG"), genome("b", "GTA"))
    (overlaps,) = (warning for warning in warnings if "overlapping spans" in warning)
    assert overlaps.startswith("Training and validation data: ")
    texts = write_files(tmp_path, {"a.txt": "aaab" * 9, "b.txt": "ab" * 9})
    (unknown,) = prepared_warnings({"task": "lm", "vocab_size": 1}, *texts)
    assert re.fullmatch(r"25.0% of the positions in training .* validation data \(50.0%\)\.", unknown)
