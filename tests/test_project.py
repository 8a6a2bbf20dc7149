"""The examples, the manual and the package as a user installs it."""

import json
import os
import re
import runpy
import shutil
import site
import subprocess
import sys

import pytest
import torch

import torchboost as tb
from tests.helpers import ROOT, cancer
from torchboost.cli import main

EXAMPLES = {
    "digit_lists": "On training rows the list holds the truth 100.0%",
    "every_rule": "BOOSTABLE",
    "learn_costs": "Die [0.5 0.3 0.2], value 1.00",
    "lopsided_learner": "Training errors: 0",
    "make_loans": "50,000 loans, of which 10% were repaid late",
    "online_hedge": "errs 20% of the time: weight 1.000",
    "optimal_tree": "A miss costs 25. The best tree",
    "own_oracle": "BOOSTABLE, value between 0.333333 and 0.333333",
    "sparse_vote": "BOOSTABLE",
}


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("*.py")), ids=lambda path: path.stem)
def test_an_example_shows_what_it_says(path, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path), run_name="__main__")
    assert EXAMPLES[path.stem] in capsys.readouterr().out


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/tables.md"])
def test_the_manual_s_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


def test_the_readme_s_commands_print_the_lines_that_it_shows(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    readme = (ROOT / "README.md").read_text()
    for program, arguments in re.findall(r"^\.venv/bin/(\w+) ([^#\n]*)", readme, re.MULTILINE):
        if program == "python":
            runpy.run_path(str(ROOT / arguments.strip()))
        else:
            assert main(arguments.split()) == 0
    printed = " ".join(capsys.readouterr().out.split())
    (shown,) = re.findall(r"```text\n(.*?)```", readme, re.DOTALL)
    assert [line for line in shown.splitlines() if " ".join(line.split()) not in printed] == []


def test_the_player_in_the_development_notes_works():
    names = {}
    exec(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "development.md").read_text(), re.DOTALL)[0],
        names,
    )
    X, y = cancer()
    for hypotheses in (tb.Stumps(X), tb.Trees(X, depth=2)):
        assert torch.equal(names["adaboost"](hypotheses, y).predict(X), y)


def test_every_public_name_is_in_the_reference():
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert [
        name for name in [*tb.__all__, *tb.plots.__all__] if not re.search(rf"`(plots\.)?{name}\b", reference)
    ] == []
    assert all(getattr(tb, name).__doc__ for name in tb.__all__)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_demo_runs_once_installed(way, tmp_path):
    def run(*command, cwd=tmp_path, **options):
        return subprocess.run(
            list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True, **options
        ).stdout

    source = tmp_path / "source"
    target = tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "-q"]
    for name in ("torchboost", "kernels", "bench"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if way == "wheel":
        run(*pip, "wheel", *offline, source)
        package = next(tmp_path.glob("*.whl"))
    else:
        for command in (
            ["init", "-q"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "test"],
        ):
            run("git", *command, cwd=source)
        package = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--target", target, package)
    assert (target / "torchboost_kernels" / "py.typed").exists()
    # -S leaves out the editable install, so only the copy under test can be found.
    variables = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(target), *site.getsitepackages()]),
        "TORCHBOOST_KERNELS": "reference" * (way == "git"),
    }
    report = json.loads(
        run(
            sys.executable,
            "-S",
            target / "bin" / "torchboost",
            "demo",
            "--json",
            "--rounds",
            "60",
            env=variables,
        )
    )
    assert report["results"][8]["verdict"] == "BOOSTABLE"
