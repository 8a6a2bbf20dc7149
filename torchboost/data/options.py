"""How a message names the option that would settle a doubt about a file."""

from typing import Protocol


class OptionNamer(Protocol):
    def __call__(self, name: str, value: str | None = None, /) -> str:
        """An argument's `name`, and perhaps a `value` for it, as the user would write them."""


def as_argument(name: str, value: str | None = None, /) -> str:
    return f"{name}=" if value is None else f"{name}={value!r}"
