"""Turn the file that `run.py --json` writes into a Markdown table, and the README's chart."""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness import OURS, WANTED_LEAD, Result, describe_limit, format_seconds

# Written for comparison, and not libraries that anyone would choose.
TEACHING = re.compile(r"Python loop")
# A case's name, up to its data.
METHOD = re.compile(r"((?!\b(of|into|pbmc3k|hiv_ecfp4|newsgroups)\b)\D)+")
FAMILY_COLORS = {"t-SNE": "#0072B2", "logistic": "#E69F00", "PCA": "#009E73", "search": "#56B4E9"}


class Outcome(NamedTuple):
    case: str
    ours: Result
    rival: Result

    @property
    def ratio(self) -> float:
        return self.rival.seconds / self.ours.seconds


def read_outcomes(path: Path, pattern: str) -> list[Outcome]:
    """Each case against its fastest peer that is accurate enough or, failing that, its fastest."""
    outcomes = []
    for case, entries in json.loads(path.read_text()).items():
        results = {entry["contestant"]: Result(**entry) for entry in entries}
        ours = results.pop(OURS)
        peers = [r for name, r in results.items() if r.seconds and not TEACHING.search(name)]
        if peers and re.search(pattern, case):
            rival = min(peers, key=lambda result: (not result.qualifies, result.seconds))
            outcomes.append(Outcome(case, ours, rival))
    return outcomes


def print_table(outcomes: list[Outcome]) -> None:
    print("| Case | simdlearn | Fastest peer | Its time | Speed-up | Accuracy: ours / its |")
    print("|---|--:|---|--:|--:|---|")
    for outcome in outcomes:
        case, ours, rival = outcome
        accuracy = "; ".join(
            f"{name} {value:.{1 if abs(value) < 1e-3 else 4}g} / "
            f"{rival.figures[name]:.{1 if abs(rival.figures[name]) < 1e-3 else 4}g}"
            for name, value in ours.figures.items()
            if name in rival.figures
        )
        peer = peer_name(rival)
        times = [format_seconds(result.seconds) for result in (ours, rival)]
        print(f"| {case} | {times[0]} | {peer} | {times[1]} | {outcome.ratio:.1f}x | {accuracy} |")


def print_summary(outcomes: list[Outcome]) -> None:
    """One line a method, and then each case with a lead under the wanted one."""
    by_method = defaultdict(list)
    for outcome in outcomes:
        by_method[METHOD.match(outcome.case).group().strip()].append(outcome.ratio)
    print("| Call | Cells | Least | Median | Greatest |\n|---|--:|--:|--:|--:|")
    for method, ratios in sorted(by_method.items()):
        figures = " | ".join(f"{pick(ratios):,.1f}x" for pick in (min, median, max))
        print(f"| {method} | {len(ratios)} | {figures} |")
    print("\n| Case | simdlearn | Fastest peer | Speed-up | Our speed |\n|---|--:|---|--:|---|")
    for outcome in sorted(outcomes, key=lambda outcome: outcome.ratio):
        case, ours, rival = outcome
        if round(outcome.ratio, 1) < WANTED_LEAD:
            row = case, format_seconds(ours.seconds), peer_name(rival), f"{outcome.ratio:.1f}x"
            print("|", " | ".join(row), "|", describe_limit(ours), "|")


def peer_name(rival: Result) -> str:
    return rival.contestant + ("" if rival.qualifies else " (less accurate)")


def draw_chart(outcomes: list[Outcome], path: Path) -> None:
    import matplotlib.pyplot as plt

    outcomes = sorted(outcomes, key=lambda outcome: outcome.case.split()[0], reverse=True)
    figure, ax = plt.subplots(figsize=(9, 0.9 + 0.27 * len(outcomes)), layout="constrained")
    colors = [FAMILY_COLORS.get(outcome.case.split()[0], "grey") for outcome in outcomes]
    ratios = [outcome.ratio for outcome in outcomes]
    bars = ax.barh([outcome.case for outcome in outcomes], ratios, color=colors)
    labels = [f"{outcome.ratio:.1f}x  {outcome.rival.contestant}" for outcome in outcomes]
    ax.bar_label(bars, labels, padding=4, fontsize=8)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xlim=(0, 1.6 * max(ratios)), ylim=(len(outcomes) - 0.4, -0.6))
    ax.set_xlabel("times faster than the named peer")
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--cases", default="", metavar="REGEX", help="only these cases")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the chart here")
    parser.add_argument("--summary", action="store_true", help="one line a method, and the worst")
    arguments = parser.parse_args()
    outcomes = read_outcomes(arguments.results, arguments.cases)
    (print_summary if arguments.summary else print_table)(outcomes)
    if arguments.chart:
        draw_chart(outcomes, arguments.chart)


if __name__ == "__main__":
    main()
