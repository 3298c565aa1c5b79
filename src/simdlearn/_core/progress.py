"""`verbose`: a bar for each phase in terminals and notebooks, and plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_recorded_seconds: ContextVar[dict[str, float] | None] = ContextVar("seconds", default=None)
NAME_WIDTH = 18  # the longest name of a phase, so that bars line up


@contextmanager
def record_phases() -> Iterator[dict[str, float]]:
    """Collect the seconds spent in each named phase, for profiles."""
    seconds: dict[str, float] = {}
    token = _recorded_seconds.set(seconds)
    try:
        yield seconds
    finally:
        _recorded_seconds.reset(token)


def _shows_bars() -> bool:
    return "ipykernel" in sys.modules or (sys.stdout is not None and sys.stdout.isatty())


class Progress:
    """One fit's progress report. Silent unless `verbose`."""

    def __init__(self, verbose: int = 0) -> None:
        self.verbose = verbose
        self.bars = bool(verbose) and _shows_bars()

    def line(self, text: str, level: int = 1) -> None:
        """Print a plain line, where there are no bars."""
        if self.verbose >= level and not self.bars:
            print(text, flush=True)

    def phase(self, name: str, total: int | None = None) -> "Phase":
        """A context manager for a phase of at most `total` steps."""
        return Phase(name, total, self.bars)


class Phase:
    def __init__(self, name: str, total: int | None, show: bool) -> None:
        self.name = name
        self.bar: Any = None
        if show:
            from tqdm import tqdm

            self.bar = tqdm(
                desc=name.rjust(NAME_WIDTH),
                total=total,
                bar_format=None if total else "{desc}: ...",  # no steps, so no estimate to show
                file=sys.stdout,
                dynamic_ncols=True,
            )

    def advance(self, steps: int = 1, **figures: float) -> None:
        """Count finished steps, and show figures such as `loss=0.3` beside the bar."""
        if self.bar is not None:
            if figures:
                self.bar.set_postfix({k: f"{v:.5g}" for k, v in figures.items()}, refresh=False)
            self.bar.update(steps)

    def __enter__(self) -> "Phase":
        self.started = time.perf_counter()
        self.record = _recorded_seconds.get()
        if self.record is not None:  # phases inside this one are part of it
            _recorded_seconds.set(None)
        return self

    def __exit__(self, error_type: type | None, *details: object) -> None:
        self.seconds = time.perf_counter() - self.started
        if self.record is not None:
            self.record[self.name] = self.record.get(self.name, 0.0) + self.seconds
            _recorded_seconds.set(self.record)
        if self.bar is not None:
            if error_type is None and not self.bar.total:
                self.bar.bar_format = "{desc}: done in {elapsed_s:.1f} s"
            elif error_type is None:  # a phase that converges early is still complete
                self.bar.n = self.bar.total = max(self.bar.n, 1)
            self.bar.close()


SILENT = Progress()
