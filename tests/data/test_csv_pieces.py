import io
import random

import pytest

from torchboost.data.csv_pieces import pieces, with_blank_rows_emptied

DELIMITERS = [",", "\t", "||"]
UNQUOTED = ["", "a", '5" tv', 'the "best"', 'a""', 'tv 55 "', 'Robert "Bob', '  "a', 'a|"b']


def random_row(generator, delimiter):
    """It ends in a word, so it is not blank."""
    inside = "".join(
        generator.choices(["a", " ", delimiter, "\n", '""', f"\n{delimiter}\n"], k=generator.randrange(6))
    )
    cells = generator.choices([*UNQUOTED, f'"{inside}"', f' "{inside}"'], k=3)
    return delimiter.join([*cells, "z\n"])


@pytest.mark.parametrize("seed", range(50))
def test_the_smallest_pieces_are_the_rows(seed):
    generator = random.Random(seed)
    delimiter = generator.choice(DELIMITERS)
    rows = [random_row(generator, delimiter) for _ in range(40)]
    assert list(pieces(io.StringIO("".join(rows)), 0, delimiter)) == rows


@pytest.mark.parametrize("seed", range(50))
def test_only_blank_rows_are_emptied(seed):
    generator = random.Random(seed)
    delimiter = generator.choice(DELIMITERS)
    rows = [random_row(generator, delimiter) for _ in range(40)]
    blank_rows = generator.choices([" \n", f"{delimiter}\n", f'""{delimiter} {delimiter}""\n', '" "\n'], k=40)
    text = "".join(blank + row for blank, row in zip(blank_rows, rows))
    assert with_blank_rows_emptied(text, delimiter) == "".join("\n" + row for row in rows)
