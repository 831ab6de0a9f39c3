import csv
import errno
import json
import os
import signal
import subprocess
import sys

import pytest
import safetensors.torch
import torch

from latentfit import InputError, modelfile
from latentfit.output import atomic_folder, atomic_write, check_outputs, print_json, write_csv
from latentfit.plotting import figure, save_figure


@pytest.fixture
def saved(tmp_path):
    tensors = {"a": torch.arange(6.0).reshape(2, 3).T, "words": modelfile.pack_strings(["é", "\n"])}
    modelfile.save(tmp_path / "model", "toy", {"size": 3}, tensors | {"none": torch.zeros(0)})
    return tmp_path / "model"


def load(path, kind="toy"):
    with modelfile.load(path, kind) as (config, tensors):
        return config["size"], tensors["a"].tolist(), modelfile.unpack_strings(tensors["words"])


def test_a_model_file_round_trips(saved):
    assert load(saved) == (3, [[0, 3], [1, 4], [2, 5]], ["é", "\n"])


def test_any_cut_or_changed_byte_is_noticed_or_harmless(saved):
    content, whole = saved.read_bytes(), load(saved)
    for place in range(0, len(content), 3):
        saved.write_bytes(content[:place])
        with pytest.raises(InputError, match="cut short"):
            load(saved)
        saved.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        try:
            assert load(saved) == whole
        except InputError as error:
            assert str(saved) in str(error)


def test_foreign_and_newer_files(saved, monkeypatch):
    with pytest.raises(InputError, match="kind toy, not hmm"):
        load(saved, "hmm")
    modelfile.save(saved, "toy", {}, {})
    with pytest.raises(InputError, match=r"damaged.*size"):
        load(saved)
    with monkeypatch.context() as later:
        later.setattr(modelfile, "FORMAT_VERSION", 99)
        modelfile.save(saved, "toy", {}, {})
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        load(saved)
    safetensors.torch.save_file({"a": torch.zeros(1)}, saved)
    with pytest.raises(InputError, match="not a latentfit model"):
        load(saved)
    torch.save({"a": 1}, saved)
    with pytest.raises(InputError, match="not a latentfit model"):
        load(saved)


def test_a_full_disk_leaves_the_earlier_file(saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    whole = load(saved)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model'"):
        modelfile.save(saved, "toy", {}, {})
    assert load(saved) == whole
    assert list(saved.parent.iterdir()) == [saved]


def test_a_kill_during_a_write_leaves_the_earlier_file(saved):
    program = """
import os, signal, sys
from latentfit.output import atomic_write
with atomic_write(sys.argv[1]) as file:
    file.write(b"half")
    file.flush()
    os.kill(os.getpid(), signal.SIGKILL)
"""
    whole = load(saved)
    assert subprocess.run([sys.executable, "-c", program, saved]).returncode == -signal.SIGKILL
    assert load(saved) == whole


def test_a_write_keeps_links_and_permissions(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "link").symlink_to(real)
    with atomic_write(link) as file:
        file.write(b"new")
        file.flush()
        assert real.read_text() == "old"
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o600,
    )


def test_a_folder_changes_only_when_all_is_written(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_folder(tmp_path) as scratch:
        (scratch / "a").write_text("new")
        (scratch / "b").write_text(str(1 / 0))
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a": "old"}


def test_outputs_are_checked_first(saved):
    (alias := saved.with_name("alias")).hardlink_to(saved)
    new = saved.with_name("new")
    for outputs, cause in [
        ([alias], "is an input"),
        ([saved.parent], "is a folder"),
        ([new / "file"], "no folder"),
        ([new, new], "two outputs"),
    ]:
        with pytest.raises(InputError, match=cause):
            check_outputs(outputs, [saved, "-", None])


def test_only_formulas_are_escaped(tmp_path):
    formulas, plain = ["=A1", "+A1", "-A1", "@x", "-1+1"], ["NA", "1-Mar", "-", "-1.5", "a,b"]
    write_csv(
        tmp_path / "t.csv", ["=h"], [[cell] for cell in [*formulas, *plain, -2, float("nan")]]
    )
    cells = [row[0] for row in csv.reader((tmp_path / "t.csv").read_text().splitlines())]
    assert cells == ["'=h", *("'" + formula for formula in formulas), *plain, "-2", ""]


def test_json_is_strict(capsys):
    print_json({"a": [float("-inf"), 1.5]})
    assert json.loads(capsys.readouterr().out) == {"a": [None, 1.5]}


def test_names_in_plots_stay_text(tmp_path):
    with figure(2, 2) as drawing:
        drawing.subplots().bar([r"$\nonsense$"], [1])
    save_figure(drawing, tmp_path / "plot.svg")
    assert r"$\nonsense$" in (tmp_path / "plot.svg").read_text()
