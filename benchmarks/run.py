"""Race simdlearn against Python, NumPy, scikit-learn and other libraries.

Each module in cases/ has dictionaries QUICK and FULL, and may have SWEEP. They map the name of a
case to a function that builds its Race.
"""

import argparse
import dataclasses
import importlib
import json
import os
import re
from pathlib import Path

# A forced OpenBLAS kernel would handicap the peers. This must precede the import of NumPy.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

from harness import OURS, Race, format_seconds, print_results, run_race, table_row  # noqa: E402

import simdlearn  # noqa: E402
from simdlearn._core.progress import record_phases  # noqa: E402


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--full", action="store_true", help="add real data and all the peers")
    parser.add_argument("--sweep", action="store_true", help="every method, input kind and size")
    parser.add_argument("--profile", action="store_true", help="show our time, phase by phase")
    parser.add_argument("--cases", default="", metavar="REGEX", help="only these cases")
    parser.add_argument("--peers", default="", metavar="REGEX", help="only these peers")
    parser.add_argument("--budget", type=float, metavar="SECONDS", help="time spent on repeats")
    parser.add_argument("--json", type=Path, metavar="FILE", help="add the results to this file")
    return parser.parse_args()


def print_profile(case: str, race: Race) -> None:
    race.contestants[OURS]()
    with record_phases() as seconds:
        race.contestants[OURS]()
    for phase, spent in seconds.items():
        share = f"{spent / sum(seconds.values()):.0%}"
        print(table_row(case, phase, format_seconds(spent), share, ""), flush=True)
        case = ""


def main() -> None:
    arguments = parse_arguments()
    thorough = arguments.full or arguments.sweep
    groups = ["SWEEP"] if arguments.sweep else ["QUICK", "FULL"] if arguments.full else ["QUICK"]
    budget = arguments.budget or (1.0 if arguments.full else 0.2)
    cases = {}
    for path in sorted(Path(__file__).with_name("cases").glob("*.py")):
        module = importlib.import_module(f"cases.{path.stem}")
        for group in groups:
            cases.update(getattr(module, group, {}))

    simdlearn.show_config()
    if arguments.profile:
        print(table_row("\ncase", " phase", "time", "share", ""))
    else:
        print(table_row("\ncase", " contestant", "time", "our speed-up", " accuracy"))
    for case in filter(re.compile(arguments.cases).search, cases):
        try:
            race = cases[case]()
        except FileNotFoundError as error:
            print(table_row(case, "", "skipped", "", str(error)))
            continue
        if arguments.profile:
            print_profile(case, race)
            continue
        names = [n for n in race.contestants if n == OURS or re.search(arguments.peers, n)]
        results = run_race(race, budget, names, one_thread=thorough)
        print_results(case, results)
        if arguments.json:
            saved = json.loads(arguments.json.read_text()) if arguments.json.exists() else {}
            saved[case] = [dataclasses.asdict(result) for result in results]
            arguments.json.write_text(json.dumps(saved, indent=1))


if __name__ == "__main__":
    main()
