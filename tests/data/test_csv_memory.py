import subprocess
import sys

import pytest

_READ = """
import sys
from torchboost_bench.harness.peaks import process_memory
from torchboost.data.files import Request, Source
from torchboost.data.reader import opened
from torchboost.data.schema import Notation

with opened(Source(sys.argv[1])) as file:
    file.cells([Request(place, "feature") for place in range(len(file.names))], Notation())
print(process_memory("VmHWM"))
"""


def peak_kilobytes(path, last_cell, rows):
    """Of a process that reads a file of 50 long numerals and one more cell to a row."""
    with open(path, "w") as file:
        file.write(",".join(f"x{place}" for place in range(51)) + "\n")
        file.writelines(["1.500000000000000000," * 50 + last_cell + "\n"] * rows)
    done = subprocess.run([sys.executable, "-c", _READ, str(path)], capture_output=True, check=True)
    path.unlink()
    return int(done.stdout) // 1024


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
def test_a_column_of_words_does_not_keep_the_other_columns_text_in_memory(tmp_path):
    rows = 300_000  # 315 MB of text
    with_words = peak_kilobytes(tmp_path / "words.csv", "yes", rows)
    without = peak_kilobytes(tmp_path / "numbers.csv", "1", rows)
    assert with_words - without < 150_000
