"""`make evidence`: takes the measurements one after another, and prints what each found."""

import argparse
import sys
from pathlib import Path

from evidence.measurements import MEASUREMENTS
from evidence.steps import StepFailed, Steps


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m evidence", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Any of {', '.join(MEASUREMENTS)}. Default: all.")
    parser.add_argument("--out", type=Path, default=Path("evidence-workspace"), help="Where the results are kept.")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in MEASUREMENTS]:
        parser.error(f"there is no measurement {unknown[0]}. Choose from {', '.join(MEASUREMENTS)}.")
    try:
        for name in arguments.names or MEASUREMENTS:
            print(f"\n# {name}", flush=True)
            steps = Steps(arguments.out.absolute() / name)
            for finding in MEASUREMENTS[name](steps):
                print(finding, flush=True)
            print(steps.spending(), flush=True)
    except StepFailed as error:
        sys.exit(f"{error}\nRepeat the command to go on from there.")
    except KeyboardInterrupt:
        print("Interrupted. Repeat the command to go on from there.", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()
