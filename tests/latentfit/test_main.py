import subprocess
import sys

import pytest
import typer

from latentfit.main import app

LATENTFIT = [sys.executable, "-m", "latentfit"]


def commands(command=None, path=()):
    command = command or typer.main.get_command(app)
    yield path
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*path, name))


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_every_help_has_an_example(cli, path):
    assert " ".join(["latentfit", *path]) in cli(*path, "--help").out.partition("Example")[2]


def test_no_help_waits_for_a_heavy_import():
    program = f"""
import contextlib, sys
from latentfit.main import main
for path in {list(commands())}:
    with contextlib.suppress(SystemExit):
        main([*path, "--help"])
sys.exit(" ".join({{"torch", "numba", "matplotlib"}} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_models_import_without_the_libraries_for_files_and_plots():
    absent = ["typer", "matplotlib", "sacremoses", "sacrebleu", "clevercsv", "python_calamine"]
    absent += ["xlsxwriter", "charset_normalizer", "sklearn", "pandas", "triton"]
    program = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
from torch_hmm import HMM, fit
from translation import Aligner, LanguageModel, fit
from gp_cluster import fit
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_closed_pipe_ends_quietly(tmp_path):
    (links := tmp_path / "links").write_text("0-0 1-1\n" * 50_000)
    command = [*LATENTFIT, "links", "symmetrize", links, links]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"0-0 1-1\n"
        job.stdout.close()
        assert job.stderr.read() == b""


@pytest.mark.parametrize(
    "command",
    [
        "hmm fit {} --states 2",
        "hmm sample {}",
        "align {}",
        "lexicon {}",
        "lm fit {} -o model.arpa",
        "translate decode {}",
        "cluster {} -o out",
    ],
)
def test_a_missing_file_is_one_line(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    finished = cli(*command.format("absent").split(), code=1)
    assert finished.err == "error: absent: No such file or directory\n"
    assert list(tmp_path.iterdir()) == []


def test_the_demo_plots_each_model_into_a_new_folder(cli, tmp_path, monkeypatch, device):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "latentfit-demo").mkdir()
    finished = cli("demo", "--device", device)
    pictures = list((tmp_path / "latentfit-demo-2").glob("*.png"))
    assert len(pictures) >= 3
    assert all(picture.name in finished.out for picture in pictures)
    assert list((tmp_path / "latentfit-demo").iterdir()) == []
