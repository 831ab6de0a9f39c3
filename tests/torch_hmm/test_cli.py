"""`latentfit hmm`, end to end."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import torch_hmm as th
from latentfit import modelfile
from latentfit.errors import InputError
from tests.torch_hmm.cases import START, TRANSITIONS, draw, model_of
from torch_hmm import demo


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def counts(tmp_path, monkeypatch):
    """A table in the current folder, with a year, a covariate, a label and three kinds of data."""
    monkeypatch.chdir(tmp_path)
    x, states = model_of("columns").sample(120, seed=0)
    lines = ["year,site,$size$,count,colour,rain,kind"]
    for t, ((size, count, colour), state) in enumerate(zip(x.tolist(), states, strict=True)):
        name, kind = ["=A1", "<b>", "$x$"][int(colour)], ["low", "high"][state]
        lines.append(f"{1900 + t % 60},{'ab'[t // 60]},{size},{count:.0f},{name},{t % 7},{kind}")
    Path("counts.csv").write_text("\n".join(lines))
    return "counts.csv"


@pytest.mark.parametrize("method", ["em", "gradient"])
@pytest.mark.parametrize(("states", "published"), [(2, 341.8787), (3, 328.5275)])
def test_earthquakes(cli, data, states, published, method):
    quakes = data / "hmm/earthquakes.csv"
    done = cli(
        "hmm",
        "fit",
        quakes,
        "--states",
        states,
        "--emissions",
        "poisson",
        "--method",
        method,
        "--json",
    )
    assert json.loads(done.out)["log_likelihood"] == pytest.approx(-published, abs=1e-3)
    assert "'year'" in done.err


def test_the_lambda_genome_has_seven_segments(cli, data, tmp_path):
    genome, model = data / "hmm/lambda_phage.fa", tmp_path / "model"
    cli("hmm", "fit", "-", "--states", 2, "-o", model, stdin=genome.read_bytes())
    segments = rows_of(cli("hmm", "decode", model, genome, "--segments").out)
    assert (len(segments), segments[0]["start"], segments[-1]["end"]) == (7, "1", "48502")
    cli("hmm", "plot", model, genome)
    assert (tmp_path / "model.png").stat().st_size > 10_000


def test_every_command_on_columns_of_three_kinds(cli, counts):
    kinds = ("--columns", "$size$,count,colour", "--emissions", "gaussian,poisson,categorical")
    fitted = cli(
        "hmm", "fit", counts, "--states", "1-3", *kinds, "--sequence", "site", "--errors", "-o", "m"
    )
    assert fitted.out.splitlines()[2].endswith("chosen")
    assert "±" in fitted.out
    model = th.HMM.load("m")
    score = json.loads(cli("hmm", "score", "m", counts, "--json").out)
    assert score["log_likelihood"] == pytest.approx(model.report.log_likelihood)
    each = rows_of(cli("hmm", "score", "m", counts, "--by-sequence").out)
    assert sum(float(row["log_likelihood"]) for row in each) == pytest.approx(
        score["log_likelihood"]
    )

    extras = ("--posteriors", "--residuals", "--n-best", 2, "--draws", 1)
    rows = rows_of(cli("hmm", "decode", "m", counts, *extras).out)
    assert [row["year"] for row in rows[:2]] == ["1900", "1901"]
    assert {row["colour"] for row in rows} == {"'=A1", "<b>", "$x$"}
    assert np.mean([row["state"] == str(int(row["kind"] == "high")) for row in rows]) > 0.95
    assert all(
        r["state"] == r["path_1"] and r["probability"] == r[f"p_state_{r['state']}"] for r in rows
    )
    assert sum(row["path_1"] != row["path_2"] for row in rows) >= 2
    assert (
        rows_of(cli("hmm", "decode", "m", counts, "--segments", "--by", "filter").out)[0]["start"]
        == "1900"
    )

    ahead = rows_of(cli("hmm", "forecast", "m", counts, "--steps", 2).out)
    assert [(row["site"], row["year"]) for row in ahead] == [
        (s, y) for s in "ab" for y in ("1960", "1961")
    ]
    assert all(
        float(r["count_low"]) < float(r["count_mean"]) < float(r["count_high"]) for r in ahead
    )

    cli("hmm", "sample", "m", "--steps", 30, "--sequences", 2, "-o", "drawn.csv")
    rows = rows_of(Path("drawn.csv").read_text())
    assert (len(rows), rows[-1]["site"], rows[-1]["step"]) == (60, "2", "30")
    assert "60 steps in 2 sequences" in cli("hmm", "score", "m", "drawn.csv").out
    cli("hmm", "plot", "m", counts, "-o", "picture.svg")
    assert "<!-- $size$ -->" in Path("picture.svg").read_text()


def test_labels_covariates_and_going_on_from_a_model(cli, counts):
    shape = ("--columns", "count", "--emissions", "poisson", "--covariates", "rain")
    cli("hmm", "fit", counts, *shape, "--labels", "kind", "-o", "m")
    assert {row["state"] for row in rows_of(cli("hmm", "decode", "m", counts).out)} == {
        "low",
        "high",
    }
    done = cli("hmm", "fit", counts, "--init", "m", "--freeze", "rates", "--max-iter", 2, "-o", "n")
    assert "has not converged" in done.err
    assert torch.equal(th.HMM.load("m").emissions.rates, th.HMM.load("n").emissions.rates)
    assert "--future" in cli("hmm", "forecast", "m", counts, code=1).err
    assert (
        len(rows_of(cli("hmm", "forecast", "m", counts, "--future", "-", stdin="rain\n1\n5\n").out))
        == 2
    )
    Path("drawn.csv").write_text(cli("hmm", "sample", "m", "--future", counts, "--steps", 9).out)
    assert list(rows_of(cli("hmm", "decode", "m", "drawn.csv").out)[0])[-3:] == [
        "state",
        "state_2",
        "probability",
    ]


def test_structure(cli, counts):
    done = cli(
        "hmm",
        "fit",
        counts,
        "--columns",
        "count",
        "--states",
        3,
        "--forbid",
        "0:2,2:0",
        "--stationary",
        "--json",
    )
    moves = json.loads(done.out)["estimates"]["transitions"]
    assert moves[0][2] == moves[2][0] == 0


def test_a_model_made_in_python_forecasts_an_event(cli, tmp_path):
    th.HMM([1], [[1]], th.Categorical([[1 / 6] * 6])).save(tmp_path / "die")
    rows = rows_of(
        cli(
            "hmm",
            "forecast",
            tmp_path / "die",
            "-",
            "--steps",
            3,
            "--any",
            5,
            stdin="roll\n1\n4\n2\n",
        ).out
    )
    assert float(rows[2]["p_any"]) == pytest.approx(1 - (5 / 6) ** 3, abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit counts.csv", "give --states"),
        ("fit counts.csv --states 3-2", "--states must be"),
        ("fit counts.csv --states 2-99999999", "too many states"),
        ("fit counts.csv --states 2 -o counts.csv", "is an input"),
        ("fit counts.csv --states 2 --columns $size$ --emissions poisson -o m", "line 2 (step 1)"),
        ("fit counts.csv --states 2 --columns count --emissions poison -o m", "must be one of"),
        ("fit counts.csv --columns count --labels kind --left-to-right", "impossible under"),
        ("fit counts.csv --states 2-9000", "too many states for 120 steps"),
        ("fit absent.csv --states 2 -o m", "absent.csv"),
        ("decode counts.csv counts.csv", "not a latentfit model"),
        ("decode m counts.csv --columns kind --sequence site", "sequence 'a', step"),
        ("plot m --panels states", "needs data"),
        ("sample m --steps 99999999999", "too many steps"),
    ],
)
def test_a_mistake_is_one_line_and_costs_nothing(cli, counts, arguments, message):
    th.HMM([1, 0], [[0.5, 0.5], [0, 1]], th.Categorical(np.eye(2), ["low", "high"])).save("m")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    error = cli("hmm", *arguments.split(), code=1).err.splitlines()[-1]
    assert error.startswith("error: ")
    assert message in error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda config, _: config.update(n_states=9_000), "declares more"),
        (lambda config, _: config["emissions"].update(n_columns=10**7), "declares more"),
        (lambda config, _: config["emissions"].update(kind="os.system"), "damaged"),
        (lambda _, tensors: tensors["chain.raw_start.logits"].fill_(np.nan), "NaN"),
    ],
)
def test_a_model_file_that_lies(tmp_path, change, message):
    model_of("full").save(tmp_path / "model")
    with modelfile.load(tmp_path / "model", "hmm") as (config, tensors):
        change(config, tensors)
    modelfile.save(tmp_path / "model", "hmm", config, tensors)
    with pytest.raises(InputError, match=message):
        th.HMM.load(tmp_path / "model")


def test_a_file_of_format_1_opens():
    saved = th.HMM.load(Path(__file__).with_name("format1.hmm"))
    made = th.HMM(START, TRANSITIONS, model_of("columns").emissions)
    x = draw(made, 20)
    assert saved.log_prob(x).item() == pytest.approx(made.log_prob(x).item())


def test_the_demo_finds_the_truth(tmp_path, capsys):
    demo.run(tmp_path, torch.device("cpu"), 0)
    assert capsys.readouterr().out.splitlines()[4].endswith("chosen")
    assert (tmp_path / "hmm.png").exists()
    em, gradient = demo.compare_methods().values()
    assert em.log_likelihood == pytest.approx(gradient.log_likelihood, abs=1e-3)
