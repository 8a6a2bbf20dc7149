"""Compiles every Triton launch that the kernel checks make, at every tile size, without a GPU or a driver."""

import re
import subprocess
import tempfile
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction, mangle_type

from torchboost_kernels import check, dispatch

OPTIONS = ("num_warps", "enable_fp_fusion")


def launches():
    """Each distinct (function, signature, constants, options), recorded from the real wrappers."""
    seen = {}

    def record(function, *args, grid, warmup, **keywords):
        options = {name: keywords.pop(name) for name in OPTIONS if name in keywords}
        arguments = dict(zip(function.arg_names, args))
        constants = keywords | {name: value for name, value in arguments.items() if value is None}
        signature = {
            name: "constexpr" if name in constants else mangle_type(arguments[name])
            for name in function.arg_names
        }
        seen[repr((function.__name__, signature, constants, options))] = (
            function,
            signature,
            constants,
            options,
        )

    def every_tile(tuner, *args, **keywords):
        for config in tuner.configs:
            record(tuner.fn, *args, **keywords, **config.kwargs, num_warps=config.num_warps)

    with (
        mock.patch.object(JITFunction, "run", record),
        mock.patch.object(Autotuner, "run", every_tile),
        dispatch.forced("triton"),
    ):
        for case in check.cases(points=64):
            case.run(torch.device("cpu"))
    return list(seen.values())


def compiled(function, signature, constants, options, architecture):
    """The bytes spilled to the stack, and the PTX."""
    aligned = {(i,): [["tt.divisibility", 16]] for i, kind in enumerate(signature.values()) if kind[0] == "*"}
    source = ASTSource(function, signature, constants, aligned)
    kernel = triton.compile(source, target=GPUTarget("cuda", architecture, 32), options=options)
    with tempfile.NamedTemporaryFile(suffix=".cubin") as binary:
        binary.write(kernel.asm["cubin"])
        binary.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary.name], text=True
        )
    return int(re.search(r"STACK:(\d+)", usage)[1]), kernel.asm["ptx"]
