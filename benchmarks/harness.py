"""Timing contestants side by side, and the table of results."""

import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import joblib
from limits import Work
from threadpoolctl import threadpool_limits

OURS = "simdlearn"
# A lead under this is compared with the machine's limits.
WANTED_LEAD = 2


@dataclass
class Race:
    """One job on one data set."""

    # Name -> a call that does the whole job. One that raises ImportError shows as skipped.
    contestants: dict[str, Callable[[], Any]]
    # The one scorer: a contestant's result -> its accuracy figures, by name.
    score: Callable[[Any], dict[str, float]] = lambda result: {}
    # Whether a peer's figures are good enough for its time to count, given ours.
    qualifies: Callable[[dict[str, float], dict[str, float]], bool] = lambda peer, ours: True
    # Name -> untimed work that the contestant needs first.
    prepare: dict[str, Callable[[], Any]] = field(default_factory=dict)
    # Our result -> the work that bounds any contestant's time.
    work: Callable[[Any], Work] | None = None


@dataclass
class Result:
    contestant: str
    seconds: float | None = None  # None if skipped
    figures: dict[str, float] = field(default_factory=dict)
    qualifies: bool = True
    limits: dict[str, float] = field(default_factory=dict)  # seconds, by their cause


def best_time(call: Callable[[], Any], budget: float) -> tuple[float, Any]:
    """The best time for one call, repeating for about `budget` seconds, and the call's result.

    The first call is a warm-up, unless it alone takes five times the budget.
    """
    time.sleep(min(budget / 2, 0.15))  # lets the previous contestant's threads stop spinning
    start = time.perf_counter()
    result = call()
    best = time.perf_counter() - start
    if best > 5 * budget:
        return best, result
    deadline, batch = time.perf_counter() + budget, 1
    while (start := time.perf_counter()) < deadline:
        for _ in range(batch):
            call()
        elapsed = time.perf_counter() - start
        best = min(best, elapsed / batch)
        if elapsed < 1e-3:  # too short for the clock
            batch *= 4
    return best, result


def run_race(race: Race, budget: float, names: Iterable[str], one_thread: bool) -> list[Result]:
    """Time the named contestants. With `one_thread`, a peer gets its better of one and all."""
    results = []
    for name in names:
        call = race.contestants[name]
        try:
            with warnings.catch_warnings():
                if name != OURS:
                    warnings.simplefilter("ignore")
                race.prepare.get(name, lambda: None)()
                seconds, output = best_time(call, budget)
                if (
                    one_thread
                    and name != OURS
                    and joblib.cpu_count() != 1
                    and seconds < 20 * budget
                ):
                    with threadpool_limits(1):
                        seconds = min(seconds, best_time(call, budget)[0])
        except ImportError:
            results.append(Result(name))
        else:
            results.append(Result(name, seconds, race.score(output)))
    ours = next(result for result in results if result.contestant == OURS)
    for result in results:
        if result is not ours and result.seconds is not None:
            result.qualifies = bool(race.qualifies(result.figures, ours.figures))
    rivals = [r.seconds for r in results if r is not ours and r.seconds is not None]
    if race.work and min(rivals, default=0) < WANTED_LEAD * ours.seconds:
        ours.limits = race.work(race.contestants[OURS]()).least_seconds()
    return results


def format_seconds(seconds: float) -> str:
    scale, unit = next(
        (pair for pair in [(1, "s"), (1e-3, "ms"), (1e-6, "µs")] if seconds >= pair[0]),
        (1e-9, "ns"),
    )
    return f"{seconds / scale:.3g} {unit}"


def describe_limit(result: Result) -> str:
    if not result.limits:
        return ""
    cause = max(result.limits, key=result.limits.get)
    return f"{result.limits[cause] / result.seconds:.0%} of the {cause} limit"


def table_row(case: str, contestant: str, duration: str, speedup: str, accuracy: str) -> str:
    return f"{case:<62}{contestant:<32}{duration:>10}{speedup:>13}  {accuracy}".rstrip()


def print_results(case: str, results: list[Result]) -> None:
    ours = next(result.seconds for result in results if result.contestant == OURS)
    for result in results:
        if result.seconds is None:
            print(table_row(case, result.contestant, "skipped", "", ""))
        else:
            speedup = "" if result.contestant == OURS else f"{result.seconds / ours:,.1f}x"
            accuracy = ", ".join(f"{name} {value:.4g}" for name, value in result.figures.items())
            accuracy += "" if result.qualifies else " (less accurate)"
            accuracy += f"; {describe_limit(result)}" if result.limits else ""
            duration = format_seconds(result.seconds)
            print(table_row(case, result.contestant, duration, speedup, accuracy), flush=True)
        case = ""
