"""Each flag has its effect."""

import re
from pathlib import Path

import numpy as np
import pytest

import torchboost as tb
from tests.helpers import ROOT, close
from torchboost.cli import main, ranks
from torchboost.cli.arguments import COMMANDS

FIT = "fit loans.csv --target late --rounds 15"
SWEEP = "sweep loans.csv --target late --fn 2 --rounds 40"


def game(run, *flags):
    return run.json(SWEEP, *flags)["results"][0]


@pytest.mark.parametrize("command", [name for name in COMMANDS if name != "bench"])
def test_every_flag_is_used_in_some_test(command, capsys):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    flags = set(re.findall(r"--\w[\w-]*\w\b(?!-)", capsys.readouterr().out))
    tests = "".join(path.read_text() for path in (ROOT / "tests" / "cli").glob("*.py"))
    assert [flag for flag in flags if not re.search(rf"{flag}\b(?!-)", tests)] == []


@pytest.mark.parametrize("command", [FIT, SWEEP, "predict model loans.csv", "export model"])
@pytest.mark.parametrize(("cost", "advice"), [("5%", "pass --max-fpr"), ("$5", "not a finite")])
def test_a_miswritten_cost_is_not_taken_for_a_column(command, cost, advice, capsys):
    with pytest.raises(SystemExit):
        main([*command.split(), "--fp", cost])
    assert advice in capsys.readouterr().err


@pytest.mark.parametrize(("flag", "shown"), [("--version", tb.__version__), ("--help", "sweep")])
def test_the_program_introduces_itself(flag, shown, capsys):
    with pytest.raises(SystemExit):
        main([flag])
    assert shown in capsys.readouterr().out


def test_the_game_s_flags_change_the_game_and_not_the_decisions(run, loans):
    plain = game(run, "--method", "hedge", "--tol", "0")
    soft = game(run, "--slack", "60%", "--tol", "1")
    assert (plain["verdict"], plain["rounds"]) == ("UNDECIDED", 40)
    assert soft["verdict"] == "BOOSTABLE"
    assert soft["rounds"] < 40
    exact = game(run, "--method", "lp")
    close(exact["upper"], exact["lower"], 1e-7)
    assert plain["decision"] == soft["decision"] == exact["decision"]
    assert "the budget is 1 kB" in run.error(SWEEP, "--memory", "1kB")


@pytest.mark.parametrize("command", [SWEEP, FIT])
def test_the_split_follows_its_size_and_its_seed(command, run, loans):
    def held_out(*flags):
        report = run.json(command, *flags)
        return np.array(
            report["test"]["confusion"] if "test" in report else report["results"][0]["decision"]["confusion"]
        )

    first = held_out("--test-size", "0.5")
    other = held_out("--test-size", "50%", "--seed", "1")
    close(first.sum(), 200, 1)
    assert not np.array_equal(first, other)


def test_fit_passes_its_settings_to_the_model(run, loans):
    flags = "--depth 2 --max-fnr 0.3 --confidence 0.8 --holdout 0.4 --positive no --fp 3 --output model"
    report = run.json(f"{FIT} {flags}")
    model = tb.load("model")
    assert (model.max_depth, model.max_iter, model.pos_label) == (2, 15, "no")
    assert model.costs_.tolist() == [[0, 3], [1, 0]]
    point = report["operating_point"]
    assert (point["rate"], point["limit"], point["confidence"]) == ("fnr", 0.3, 0.8)
    close(point["rows"], 0.4 * 0.8 * (loans["late"] == "no").sum(), 1)


@pytest.mark.parametrize("algorithm", ["vote", "hedge"])
def test_fit_takes_another_algorithm(algorithm, run, loans):
    report = run.json("fit loans.csv --target late --rounds 60 --plot fit.png --algorithm", algorithm)
    assert ("certificate" in report, report["test"]["beats_constant"]) == (algorithm == "hedge", True)
    assert tb.load("model.safetensors").algorithm == algorithm


def test_weights_drop_rows_and_columns_can_be_dropped_or_read_as_text(run, loans):
    loans.assign(w=(loans["years"] > 9) * 1).to_csv("loans.csv", index=False)
    run.text(f"{FIT} --weight w --drop job --text years --test-size 0")
    weighted = tb.load("model.safetensors")
    loans[loans["years"] > 9].to_csv("loans.csv", index=False)
    run.text(f"{FIT} --drop job --text years --test-size 0")
    assert dict(zip(weighted.feature_names_in_, weighted.is_categorical_)) == {"income": False, "years": True}
    close(weighted.feature_importances_, tb.load("model.safetensors").feature_importances_)


def test_an_unusual_file_is_read_as_its_flags_say(run, loans):
    expected = run.json(FIT)
    text = loans.to_csv(index=False, sep="^", decimal=",", na_rep="void")
    Path("loans.csv").write_text("a^b^c^d\n" + text, encoding="cp1252")
    assert run.json(f"{FIT} --delimiter ^ --skip 1 --decimal , --encoding cp1252 --missing void") == expected


def test_fit_resumes_from_its_checkpoint_and_refuses_another_s(run, loans):
    assert run.json(FIT, "--checkpoint", "run") == run.json(FIT, "--checkpoint", "run") == run.json(FIT)
    assert "not a checkpoint of this job" in run.error(FIT, "--checkpoint", "run", "--depth", "2")


def test_the_device_and_the_timeout_reach_their_places(run, loans, monkeypatch):
    def give_up(backend, timeout):
        raise ConnectionError(f"{backend} waited {timeout.total_seconds():g} s")

    assert "device is 'tpu'" in run.error(FIT, "--device", "tpu")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(ranks.dist, "init_process_group", give_up)
    assert "gloo waited 7 s" in run.error(FIT, "--device", "cpu", "--timeout", "7")
