"""`torchboost check`: every kernel against its reference, on the user's own device."""

import argparse

import torch

from torchboost_kernels.check import cases

from ..runtime.devices import device_of
from .report import Report


def run(options: argparse.Namespace) -> Report:
    device = device_of(options.device)
    results = []
    for case in cases():
        try:
            results.append({"kernel": case.name, "passed": True, "path": case.check(device), "error": None})
        except Exception as error:  # one failure must not hide the others
            results.append(
                {
                    "kernel": case.name,
                    "passed": False,
                    "path": None,
                    "error": f"{type(error).__name__}: {error}",
                }
            )
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
    failed = [result for result in results if not result["passed"]]
    report = Report({"device": name, "passed": not failed, "results": results}, status=int(bool(failed)))
    report.table(
        ["kernel", "path", "result"],
        [[each["kernel"], each["path"] or "-", "ok" if each["passed"] else "FAILED"] for each in results],
    )
    report.blocks += [f"{result['kernel']}: {result['error']}" for result in failed]
    report.say(f"{len(results) - len(failed)} of {len(results)} checks agree with the reference on {name}.")
    return report
