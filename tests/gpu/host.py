"""Builds CUDA C++ for the host, with host.h, and runs its launches: here, or in a program under a sanitizer."""

import ctypes
import functools
import hashlib
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

from torch import Tensor

HERE = Path(__file__).parent
BUILDS = HERE / "__pycache__" / "builds"
AVAILABLE = platform.system() == "Linux" and platform.machine() == "x86_64" and bool(shutil.which("g++"))


def kernels_in(text):
    """The number of threads of each kernel, by name."""
    return {
        name: threads for threads, name in re.findall(r"^KERNEL\((\w+)(?:, 1)?\) (\w+)\(", text, re.MULTILINE)
    }


def _built(text, options, main=""):
    choices = [
        f'if (!std::strcmp(name, "{name}")) return host::run({name}, {threads}, own);'
        for name, threads in kernels_in(text).items()
    ]
    source = f"""{(HERE / "host.h").read_text()}
namespace device {{
{text}
extern "C" const char* launch(const char* name, long blocks, long threads, long shared_bytes, const char* kinds,
                              const long* words) {{
  const host::Launch own = {{blocks, threads, shared_bytes, kinds, words}};
  {" ".join(choices)}
  return "there is no such kernel";
}}
}}
{main}"""
    target = BUILDS / hashlib.sha256(repr((source, options)).encode()).hexdigest()[:20]
    if not target.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        draft = target.with_suffix(f".{os.getpid()}")
        flags = ["-std=c++17", "-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-fcf-protection=none"]
        command = ["g++", *flags, *options, "-o", draft, "-x", "c++", "-"]
        done = subprocess.run(command, input=source, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr[:4000]
        draft.replace(target)
    return target


@functools.cache
def _library(text):
    function = ctypes.CDLL(_built(text, ["-shared", "-fPIC", "-fno-gnu-unique"])).launch
    function.restype = ctypes.c_char_p
    function.argtypes = [ctypes.c_char_p, *[ctypes.c_long] * 3, ctypes.c_char_p, ctypes.c_void_p]
    return function


def _kinds(launch):
    return "".join({int: "q", float: "d"}.get(type(argument), "p") for argument in launch.arguments)


def run(launch):
    """Make a launch whose tensors are on the CPU."""
    words = launch.words()
    shape = launch.blocks, launch.threads, launch.shared_bytes
    fault = _library(launch.text)(launch.name.encode(), *shape, _kinds(launch).encode(), words.ctypes.data)
    if fault:
        raise RuntimeError(f"{launch.name}: {fault.decode()}")


def recorded(launch):
    """A launch and the present contents of its tensors, as replay.h reads them."""
    words = [
        -1 if argument is None else argument.nbytes if isinstance(argument, Tensor) else word
        for argument, word in zip(launch.arguments, launch.words())
    ]
    fields = launch.name, launch.blocks, launch.threads, launch.shared_bytes, _kinds(launch), *words
    contents = [argument.numpy().tobytes() for argument in launch.arguments if isinstance(argument, Tensor)]
    return " ".join(map(str, fields)).encode() + b"\n" + b"".join(contents)


def complaint(text, sanitizer, records):
    """What "thread" or "address" says of these recorded launches, or None if it finds nothing."""
    checks = (
        "address,alignment,shift-exponent,integer-divide-by-zero" if sanitizer == "address" else sanitizer
    )
    options = ["-g1", f"-fsanitize={checks}", "-fno-sanitize-recover=all"]
    program = _built(text, options, (HERE / "replay.h").read_text())
    variables = {
        "TSAN_OPTIONS": "halt_on_error=1",
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    }
    # GCC's sanitizers cannot place their shadow memory under the wide address randomisation of newer kernels.
    unrandomised = ["setarch", "-R"] if _can_stop_randomisation() else []
    done = subprocess.run(
        [*unrandomised, program], input=b"".join(records), capture_output=True, env=os.environ | variables
    )
    return f"status {done.returncode}: {done.stderr.decode()[:4000]}" if done.returncode else None


@functools.cache
def _can_stop_randomisation():
    return subprocess.run("setarch -R true", shell=True, capture_output=True).returncode == 0
