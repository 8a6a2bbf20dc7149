"""Interleaved timing, peak memory, and the record of one comparison."""

import gc
import importlib
import importlib.util
import re
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

Work = Callable[[], object]


@dataclass(frozen=True)
class Timing:
    """Seconds for one unit of work, and the most memory that a run added to the process or the GPU."""

    median: float
    fastest: float
    slowest: float
    peak_bytes: int | None


@dataclass
class Result:
    """`timings` has ours first, and None for a peer that is not installed."""

    name: str
    timings: dict[str, Timing | None] = field(default_factory=dict)
    figures: dict[str, float | str] = field(default_factory=dict)
    target: str = ""
    met: bool | None = None
    series: tuple[str, float] | None = None  # a point of a scaling plot

    @property
    def seconds(self) -> float:
        ours = next(iter(self.timings.values()))
        assert ours is not None
        return ours.median

    def slower_than(self, peer: str) -> float:
        timing = self.timings[peer]
        assert timing is not None
        return self.seconds / timing.median

    def against(self, *peers: str, target: float | None = None) -> "Result":
        """Record the speed-up over the fastest of these peers."""
        medians = [timing.median for peer in peers if (timing := self.timings.get(peer))]
        if medians:
            self.figures["speed-up"] = min(medians) / self.seconds
            if target is not None:
                self.aim(f"{target:g}x", min(medians) / self.seconds >= target)
        return self

    def aim(self, target: str, met: bool) -> "Result":
        self.target = target
        self.met = bool(met)
        return self


@dataclass
class Bench:
    device: torch.device
    repeats: int
    sizes: dict[str, int]
    data: Path | None = None
    limits: dict[str, float] = field(default_factory=dict)

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def race(
        self,
        name: str,
        contenders: Mapping[str, Work | tuple[Work, float] | None],
        repeats: int | None = None,
        warm: bool = True,
    ) -> Result:
        """Time the contenders in turns. A pair gives the work and the number of units in it."""
        entries = {
            label: work if isinstance(work, tuple) else (work, 1.0)
            for label, work in contenders.items()
            if work
        }
        peaks = {label: self.peak(work) if warm else None for label, (work, _) in entries.items()}
        seconds: dict[str, list[float]] = {label: [] for label in entries}
        for _ in range(repeats or self.repeats):
            for label, (work, units) in entries.items():
                time.sleep(0.03)  # lets the last contender's threads stop spinning
                seconds[label].append(self._time(work) / units)
        timings = {
            label: Timing(statistics.median(each), min(each), max(each), peaks[label])
            for label, each in seconds.items()
        }
        return Result(name, {label: timings.get(label) for label in contenders})

    def peak(self, work: Work) -> int | None:
        gc.collect()
        if self.on_gpu:
            torch.cuda.reset_peak_memory_stats(self.device)
            before = torch.cuda.memory_allocated(self.device)
            work()
            return torch.cuda.max_memory_allocated(self.device) - before
        return added_memory(work)

    def _time(self, work: Work) -> float:
        self._wait()
        start = time.perf_counter()
        work()
        self._wait()
        return time.perf_counter() - start

    def _wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize(self.device)


def process_memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def added_memory(work: Work) -> int | None:
    """How far the resident set rises during `work`, on Linux with glibc."""
    try:
        importlib.import_module("ctypes").CDLL("libc.so.6").malloc_trim(0)  # or freed pages hide the rise
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        work()
        return None
    before = process_memory("VmRSS")
    work()
    return process_memory("VmHWM") - before


def installed(name: str) -> Any:
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


def require(condition: object, claim: str) -> None:
    """An answer is checked before it is timed."""
    if not condition:
        raise AssertionError(f"wrong answer: expected that {claim}")
