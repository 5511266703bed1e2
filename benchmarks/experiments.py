"""The time that each experiment takes, as a command of its own."""

import argparse
import subprocess
import sys
import time

from benchmarks.scoring import show
from shrinkzoo.experiments import NAMES


def seconds(name: str, folder: str) -> float:
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "shrinkzoo", "reproduce", name, "--out", folder], check=True
    )
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True, help="a folder for the pages")
    folder = parser.parse_args().out
    show("experiments", ({"name": name, "seconds": seconds(name, folder)} for name in NAMES))


if __name__ == "__main__":
    main()
