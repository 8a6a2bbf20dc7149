"""Measurements as text, for the terminal and for Markdown alike."""

from typing import Any

from .results import Result, Timing


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    scale, unit = _unit(seconds)
    return f"{number(seconds * scale)} {unit}"


def _unit(seconds: float) -> tuple[float, str]:
    if seconds >= 1:
        return 1, "s"
    if seconds >= 1e-3:
        return 1e3, "ms"
    return 1e6, "µs"


def timing(measured: Timing | None) -> str:
    """The median, the range, and the peak memory."""
    if measured is None:
        return "skipped"
    scale, _ = _unit(measured.median)
    text = duration(measured.median)
    if measured.fastest < measured.slowest:
        text += f" ({number(measured.fastest * scale)}-{number(measured.slowest * scale)})"
    if measured.peak_bytes is None:
        return text
    return f"{text}, {max(0, measured.peak_bytes) / 1e6:,.0f} MB"


def figures(result: Result) -> list[str]:
    names = {"speed-up": "speed-up over torch"} if "speed-up over NumPy" in result.figures else {}
    listed = [_figure(names.get(name, name), value) for name, value in result.figures.items()]
    if result.paths:
        listed.append(f"kernels: {', '.join(result.paths)}")
    return listed


def _figure(name: str, value: float | str) -> str:
    if isinstance(value, str):
        return f"{name}: {value}"
    if name.startswith("share of"):
        return f"{name}: {number(100 * value)}%" if value >= 1e-4 else f"{name}: under 0.01%"
    return f"{name}: {number(value)}"


def verdict(result: Result) -> str:
    return f"{result.target}: {'met' if result.met else 'MISSED'}" if result.target else ""


def hardware(machine: dict[str, Any]) -> str:
    parts = [machine["gpu"], machine["cpu"], f"{machine['threads']} thread(s)"]
    return ", ".join(filter(None, parts))


def versions(machine: dict[str, Any]) -> str:
    return ", ".join(f"{name} {version}" for name, version in machine["versions"].items())
