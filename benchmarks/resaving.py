"""Real files, saved again in every way that the tests know: each must pose the same posterior."""

import argparse
import tempfile
from pathlib import Path

import shrinkzoo as sz
from benchmarks.scoring import quieten
from tests.problems import pose
from tests.saving import WAYS

FILES = {"penguins.csv": "auto", "nmes1988.csv.gz": "negative-binomial"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    quieten()
    for name, likelihood in FILES.items():
        clean, found = sz.read_table(data / name), {}
        for way, save in WAYS.items():
            with tempfile.NamedTemporaryFile() as file:
                Path(file.name).write_bytes(save(clean))
                frame = sz.read_table(file.name)
            if way == "no header":
                frame.columns = clean.columns
            posed = pose(frame.drop(columns="y"), frame["y"], likelihood=likelihood)
            found[way] = posed.fingerprint
        differing = [way for way in found if found[way] != found["clean"]]
        print(f"{name}: {len(found) - len(differing)} of {len(found)} are the same", *differing)


if __name__ == "__main__":
    main()
