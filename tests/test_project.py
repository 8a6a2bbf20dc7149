"""The examples, the manual and the package as a user installs it."""

import doctest
import inspect
import json
import os
import re
import runpy
import shutil
import site
import subprocess
import sys

import pytest
from matplotlib import pyplot

import torchboost as tb
from tests.helpers import ROOT
from torchboost.cli import main
from torchboost.decisions.sweep import CostSweep
from torchboost.games.thresholds import Thresholds

REFERENCE = (ROOT / "docs" / "reference.md").read_text()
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


def run_python_of(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


@pytest.mark.parametrize("page", ["README.md", "docs/tables.md"])
def test_the_manual_s_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python_of(page)


def test_the_guide_s_python_prints_the_scorecard_that_it_shows(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python_of("docs/guide.md")
    (shown,) = re.findall(r"```text\n(.*?)```", (ROOT / "docs" / "guide.md").read_text(), re.DOTALL)
    assert shown in capsys.readouterr().out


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


def written_signatures():
    """Return the name and the parameters, as text, of each signature in the reference."""
    blocks = re.findall(r"```text\n(.*?)```", REFERENCE, re.DOTALL)
    lines = "".join(blocks).replace("\n    ", " ").splitlines()
    return [re.fullmatch(r"([\w.]+)\((.*)\)", line).groups() for line in lines]


def functions_named(name):
    """Return what a name in the reference stands for. `classifier` and `hypotheses` stand for several classes."""
    owner, _, member = name.rpartition(".")
    owners = {
        "": [tb],
        "classifier": [tb.BoostClassifier, tb.RuleClassifier, tb.CostClassifier],
        "hypotheses": [tb.Pool, tb.Stumps, tb.Rules],
        "CostSweep": [CostSweep],
        "Thresholds": [Thresholds],
    }
    return [getattr(each, member) for each in owners.get(owner) or [getattr(tb, owner)]]


def parameters(function):
    """Return the name, kind and default of each parameter but `self`. A default that is a function is `...`."""
    return [
        (each.name, each.kind, repr(... if inspect.isfunction(each.default) else each.default))
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]


def test_the_reference_s_signatures_are_the_real_ones():
    for name, written in written_signatures():
        for function in functions_named(name):
            assert parameters(eval(f"lambda {written}: None")) == parameters(function), name


def test_every_public_name_has_an_entry_in_the_reference():
    signed = {name for name, _ in written_signatures()}
    headed = set(", ".join(re.findall(r"^### (.*)", REFERENCE, re.MULTILINE)).split(", "))
    classes = {name for name in tb.__all__ if inspect.isclass(getattr(tb, name))}
    functions = {*tb.__all__, *(f"plots.{name}" for name in tb.plots.__all__)} - classes
    assert classes - headed == set()
    assert functions - signed == set()
    assert all(getattr(tb, name).__doc__ for name in tb.__all__)


def test_each_example_in_the_reference_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    setup, *examples = re.findall(r"```pycon\n(.*?)```", REFERENCE, re.DOTALL)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    for example in examples:
        runner.run(doctest.DocTestParser().get_doctest(setup + example, {}, "the reference", None, 0))
    pyplot.close("all")
    assert examples
    assert runner.failures == 0


def test_the_manual_s_links_lead_to_pages_and_headings():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w/.-]+\.md)?(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / path if path else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            if anchor and anchor not in anchors:
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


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
