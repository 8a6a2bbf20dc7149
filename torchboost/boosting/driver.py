"""The one boosting loop: a rule weighs the points, and an oracle answers with a hypothesis."""

import itertools
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, Protocol, Self, TypeVar

from tqdm import tqdm

from ..runtime.checkpoint import Journal
from ..runtime.shards import ALONE, Shards

Weights = TypeVar("Weights", covariant=True)
Answer = TypeVar("Answer", contravariant=True)
Result = TypeVar("Result")


class Rule(Protocol[Weights, Answer]):
    """The player of the points. Only `review` may wait for the device."""

    def weights(self) -> Weights: ...

    def update(self, answer: Answer, /) -> None: ...

    def due(self) -> bool:
        """Whether to review after the round just played."""

    def review(self) -> bool:
        """Take stock, and say whether the game is over."""


def play(rule: Rule[Any, Any], oracle: Callable[[Any], Any], rounds: int | None, run: "Run") -> None:
    for _ in itertools.count() if rounds is None else range(rounds):
        rule.update(oracle(rule.weights()))
        run.bar.update()
        reviewed = rule.due()
        if (reviewed and rule.review()) or run.should_stop(reviewed):
            break


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `result` is what the call would have returned after the rounds played so far."""

    def __init__(self, result: Any = None) -> None:
        super().__init__("the work so far is in this exception's .result")
        self.result = result


class Run:
    """What surrounds the loop: the progress bar, the checkpoint, and Ctrl-C.

    A first Ctrl-C lets the round finish, so that the state is whole. A second acts at once.
    """

    def __init__(
        self,
        rounds: int | None,
        progress: bool | None = None,
        journal: Journal | None = None,
        shards: Shards = ALONE,
    ) -> None:
        self.journal, self.interrupted = journal or Journal(), False
        self._shards, self._signalled, self._catching = shards, False, False
        hidden = (
            True if shards.rank else None if progress is None else not progress
        )  # None: on a terminal only
        self.bar = tqdm(total=rounds, unit=" rounds", disable=hidden, leave=False, delay=0 if progress else 1)

    def __enter__(self) -> Self:
        main = threading.current_thread() is threading.main_thread()
        self._catching = main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self._catching:
            signal.signal(signal.SIGINT, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()
        try:
            self.journal.save()
        finally:
            if self._catching:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    def should_stop(self, reviewed: bool) -> bool:
        if reviewed:
            self.journal.save_if_due()
        if reviewed or self._shards.count == 1:  # ranks must stop in the same round
            self.interrupted = self.was_interrupted()
        return self.interrupted

    def was_interrupted(self) -> bool:
        return any(self._shards.share(self._signalled))

    def deliver(self, result: Result) -> Result:
        if self.was_interrupted():
            raise Interrupted(result)
        return result

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        # A launcher forwards the terminal's signal, so a rank may see one Ctrl-C twice.
        if self._signalled and self._shards.count == 1:
            raise KeyboardInterrupt
        self._signalled = True
