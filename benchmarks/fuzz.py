"""Mutated files, choices and formulas, which may raise nothing but InputError."""

import argparse
import random
import tempfile
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import shrinkzoo as sz
from benchmarks.scoring import quieten
from shrinkzoo.inference import METHODS
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.models.registry import MODELS
from tests.problems import pose
from tests.saving import WAYS

TABLE = sz.read_table("penguins").iloc[[0, 1, 3, 20, 160, 170, 300, 310]].reset_index(drop=True)
REGISTRIES = MODELS, LIKELIHOODS, PRIORS, METHODS
PIECES = [
    *(x.encode() for x in ",;\t|\"' \n\r\0.-+*/:~()[]{}=`^%$e019€−体"),
    *(b"1e999", b"9" * 30, b"None", b"True", b"nan", b"inf", b"1,234", b"1.234", b"Total", b"\xff"),
]
FORMULAS = (
    b"body_mass_g ~ island * sex + poly(bill_length_mm, 2)",
    b"C(year):log(`bill_depth_mm`) + bs(year, df=4) + I(year > 2007) - 1",
    b"(. - island) ** 2 + {scale(year) / 2}",
)


def mutate(seed: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 4, 16])):
        start, other = (rng.randint(0, len(seed)) for _ in range(2))
        piece = rng.choice([b"", rng.choice(PIECES), rng.randbytes(1), seed[other : other + 20]])
        seed = seed[:start] + piece + seed[start + rng.choice([0, 0, 1, 1, 5, 10**6]) :]
    return seed


def fuzz(name: str, seeds: list[bytes], parse: Callable[[bytes], object], seconds: float) -> None:
    rng, outcomes, deadline = random.Random(0), Counter(), time.monotonic() + seconds
    while time.monotonic() < deadline:
        content = mutate(rng.choice(seeds), rng)
        try:
            parse(content)
            outcomes["accepted"] += 1
        except sz.InputError:
            outcomes["InputError"] += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = [x for x in frames if "shrinkzoo" in x.filename][-1]
            outcomes[kind := f"{type(error).__name__} in {place.name}"] += 1
            if outcomes[kind] == 1:
                print(kind, error, repr(content[:500]))
    print(f"{name}: {outcomes.total():,} inputs: {dict(outcomes)}", flush=True)


def resolve(content: bytes) -> None:
    text = content.decode(errors="surrogateescape")
    owner = next((x for x in REGISTRIES if text.partition("(")[0] in x), PRIORS)
    str(owner.resolve(text))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=120, help="for each parser")
    seconds = parser.parse_args().seconds
    quieten()
    warnings.simplefilter("error")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")

        def read(content: bytes) -> None:
            path.write_bytes(content)
            frame = sz.read_table(path)
            pose(frame.iloc[:, 1:], frame.iloc[:, 0])

        fuzz("files", [save(TABLE) for save in WAYS.values()], read, seconds)
    choices = [
        f"{name}({option}={value!r})".encode()
        for registry in REGISTRIES
        for name, choice in registry.items()
        for option, default in choice().options().items()
        for value in (default, 2, [1, 2])
    ]
    fuzz("choices", choices, resolve, seconds)
    X, y = TABLE.drop(columns="body_mass_g"), TABLE["body_mass_g"]
    fuzz("formulas", [*FORMULAS], lambda x: pose(X, y, formula=x.decode(errors="replace")), seconds)


if __name__ == "__main__":
    main()
