"""The CUDA C++ of each kernel's folder, as it is or with a bug planted in it."""

import importlib
from pathlib import Path

import torchboost_kernels
from torchboost_kernels import check

FOLDERS = sorted(
    ".".join(path.parts[-3:-1]) for path in Path(torchboost_kernels.__file__).parent.glob("*/*/kernels.cu")
)


def text_of(folder):
    return importlib.import_module(f"torchboost_kernels.{folder}.cuda").SOURCE.text


def cases_of(folder, points=check.POINTS):
    cases = importlib.import_module(f"torchboost_kernels.{folder}.cases").cases(check.Draw(0), points)
    return [case for case in cases if "cuda" in case.kernel.paths]


def planted(text, right, wrong):
    assert text.count(right) == 1
    return text.replace(right, wrong)
