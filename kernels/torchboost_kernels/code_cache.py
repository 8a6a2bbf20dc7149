"""Keeps Numba's machine code on disk. The cache only saves time, so no fault of it may stop a run."""

import functools
import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache

_RELATIVE_IMPORT = re.compile(r"^\s*from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class CodeCache(FunctionCache):  # type: ignore[misc]
    """Numba looks only at the date of a function's own file, but inlines helpers and constants from others."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _digest(Path(function.__code__.co_filename))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled function, or None to compile it afresh. A truncated file can raise nearly anything."""
        try:
            return super().load_overload(signature, context)
        except Exception:
            self._forget()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:  # such as a full disk. The index may now name a file of older code
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


@functools.cache
def _digest(source: Path) -> str:
    """Return a checksum of a source file and of all that it imports from its package, directly or not."""
    files = [source]
    for file in files:
        files += [imported for imported in _imports(file) if imported not in files]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@functools.cache
def _imports(source: Path) -> list[Path]:
    modules = []
    for dots, module, names in _RELATIVE_IMPORT.findall(source.read_text(encoding="utf-8")):
        base = source.parents[len(dots) - 1].joinpath(*module.split("."))
        modules += [base, *(base / name for name in re.findall(r"\w+", names))]
    files = (file for module in modules for file in (module.with_suffix(".py"), module / "__init__.py"))
    return [file for file in dict.fromkeys(files) if file.is_file()]
