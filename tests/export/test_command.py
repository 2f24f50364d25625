"""What `longrnn export` refuses, and where it reads and writes."""

import dataclasses
import errno
import os
import shutil
import sys

import fsspec
import numpy as np
import pytest

import longrnn
from longrnn.data.encoders.targets import Targets
from longrnn.data.labels.bioes import Bioes
from longrnn.data.labels.tracks import Tracks
from longrnn.export import tagger
from longrnn.storage import model_folder
from tests.export.graphs import Exported, run_of, stored
from tests.support import run_python, snapshot

TAGGER = run_of("v1-tag")


def changed(folder, **changes):
    model_folder.save(folder, dataclasses.replace(stored("v1-tag"), **changes))
    return folder


def assert_refused(cli, model, tmp_path, *parts):
    result = cli("export", model, "--out", tmp_path / "new" / "m.onnx")
    assert result.status == 2 and [part for part in parts if part not in result.err] == []
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("name", "reason", "advice"),
    [
        ("v1-lm", "a language model", "generate"),
        ("v1-seq2seq", "a sequence-to-sequence model", "translate"),
        ("v2-spliced-genes", "a gene finder", "with longrnn"),
        ("v2-word-tags", "positions are words", "--unit char"),
        ("v1-layernorm", "'layernorm-lstm'", "--cell lstm"),
    ],
)
def test_a_model_without_a_graph_is_refused_with_the_reason(cli, tmp_path, name, reason, advice):
    assert_refused(cli, run_of(name), tmp_path, name, "cannot be exported", reason, advice)


def test_an_own_network_a_regression_and_too_many_weights_are_refused(cli, tmp_path, monkeypatch):
    assert_refused(cli, changed(tmp_path / "own", network="nets:Net"), tmp_path, "'nets:Net'", "without --network")
    targets = Targets(["y"], np.zeros(1), np.ones(1), True)
    assert_refused(cli, changed(tmp_path / "y", task="regress", scheme=targets), tmp_path, "a regression model")
    monkeypatch.setattr(tagger, "MOST_WEIGHT_BYTES", 1000)
    assert_refused(cli, TAGGER, tmp_path, "its weights take", "--hidden-size")


def test_weights_that_are_missing_or_left_over_are_refused(cli, tmp_path):
    tensors = stored("v1-tag").tensors
    more = changed(tmp_path / "more", tensors=tensors | {"gain": np.ones(3, np.float32)})
    assert_refused(cli, more, tmp_path, "is damaged", "gain is not part of it")
    del tensors["head.bias"]
    assert_refused(cli, changed(tmp_path / "fewer", tensors=tensors), tmp_path, "is damaged", "'head.bias' is missing")
    assert_refused(cli, tmp_path / "absent", tmp_path, "absent does not exist")


def test_without_onnx_the_extra_is_named(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert_refused(cli, TAGGER, tmp_path, "pip install 'longrnn[onnx]'")


def test_no_file_of_the_model_is_overwritten(cli, tmp_path):
    folder = shutil.copytree(TAGGER / "model", tmp_path / "model")
    (tmp_path / "link.onnx").symlink_to(folder / "model.safetensors")
    before = snapshot(tmp_path)
    for out, part in [(folder / "model.json", "does not end in .onnx"), (tmp_path / "link.onnx", "Name another")]:
        result = cli("export", folder, "--out", out)
        assert result.status == 2 and part in result.err
    assert snapshot(tmp_path) == before
    assert [cli("export", folder, "--out", folder / "model.onnx").status for _ in range(2)] == [0, 0]


def test_a_failed_write_leaves_the_earlier_file(cli, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "m.onnx").write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", full)
    assert cli("export", TAGGER, "--out", tmp_path / "m.onnx").status == 1
    assert snapshot(tmp_path) == {tmp_path / "m.onnx": b"earlier"}


def test_the_model_and_the_output_may_be_urls(cli, tmp_path):
    memory = fsspec.filesystem("memory")
    try:
        for name in ("v1-tag", "v1-lm"):
            memory.put(str(run_of(name) / "model"), f"/exports/{name}/model", recursive=True)
        before = memory.find("/exports")
        refused = cli("export", "memory://exports/v1-lm", "--out", "memory://exports/m.onnx")
        assert "memory://exports/v1-lm/model cannot be exported" in refused.err and memory.find("/exports") == before
        assert cli("export", "memory://exports/v1-tag", "--out", "memory://exports/m.onnx").status == 0
        assert cli("export", TAGGER, "--out", tmp_path / "m.onnx").status == 0
        assert memory.cat_file("/exports/m.onnx") == (tmp_path / "m.onnx").read_bytes()
        longrnn.load("memory://exports/v1-tag").export(tmp_path / "loaded.onnx")
        assert (tmp_path / "loaded.onnx").read_bytes() == (tmp_path / "m.onnx").read_bytes()
    finally:
        memory.rm("/exports", recursive=True)


def test_any_label_comes_through_the_metadata(tmp_path):
    labels = ['"a\0', "中\n", "\ud800"]
    graph = Exported(changed(tmp_path / "model", scheme=Tracks.of(Bioes(tuple(labels)))), tmp_path / "m.onnx")
    assert graph.about["labels"] == labels
    assert graph.session.get_modelmeta().custom_metadata_map["labels"].isascii()


@pytest.mark.slow
def test_exporting_imports_no_jax(tmp_path):
    code = "import sys, longrnn.cli; print(longrnn.cli.main(sys.argv[1:]), 'jax' in sys.modules)"
    assert run_python("-c", code, "export", TAGGER, "--out", tmp_path / "m.onnx").stdout == "0 False\n"
