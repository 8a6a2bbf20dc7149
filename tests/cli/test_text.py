"""Labels and names from a file stay text in whatever a command writes."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def write_table(label, column):
    y = np.arange(200) % 2
    pd.DataFrame({column: y + np.arange(200) % 3 / 4, "y": np.array(["a", label])[y]}).to_parquet(
        "table.parquet"
    )


def test_a_carriage_return_does_not_split_a_row_of_predictions(run):
    write_table("b\r=2+2", "x\r=3+3")
    run.text("fit table.parquet --target y --bags 1 -o model")
    run.text("predict model table.parquet --reasons 1 -o out.csv")
    with Path("out.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert (len(rows), {len(row) for row in rows}) == (201, {5})
    assert not any(cell.startswith("=") for row in rows for cell in row)


@pytest.mark.parametrize("command", ["fit", "fit --max-rules 2", "sweep --no-game"])
def test_a_label_or_a_name_cannot_command_the_terminal(command, run):
    write_table("\x1b[2Jyes", "\x1b[2Jx")
    printed = run.text(command, "table.parquet", "--target", "y", "-o", "model") + run.text("export model")
    printed += run.error(command, "table.parquet", "--target", "\x1b[2Jz")
    assert "\x1b" not in printed
    assert r"\x1b[2Jx" in printed


def test_large_costs_are_printed_in_full(run, loans):
    assert "1,400:11,000" in run.text("sweep loans.csv --target late --fp 1400 --fn 11000 --no-game")


def test_a_calibrated_game_predicts_probabilities(run, loans):
    run.text("fit loans.csv --target late --algorithm hedge --rounds 5 -o model")
    assert run.text("predict model loans.csv").startswith("prediction,probability_no,probability_yes")
