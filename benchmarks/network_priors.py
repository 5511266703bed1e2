"""The five priors of Kulička (2022) on the same networks: size, held-out loss and calibration."""

import argparse

from benchmarks.methods import tasks
from benchmarks.scoring import quieten, score_splits, show, summarize

PRIORS = ("ard", "horseshoe", "student-t", "laplace", "spike-and-slab")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--priors", nargs="+", default=PRIORS)
    parser.add_argument("--seed", type=int, default=2027, help="of the data and their splits")
    arguments = parser.parse_args()
    quieten()
    for name, task in tasks(arguments.seed):
        rows = [
            {"prior": prior} | summarize(score_splits(task, {"prior": prior, "method": "vadam"}))
            for prior in arguments.priors
        ]
        show(name, rows)


if __name__ == "__main__":
    main()
