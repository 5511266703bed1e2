"""Mixed, survival, ordinal and additive models under a wide prior, beside R's fits.

Needs R with lme4, survival, ordinal and mgcv.
"""

import argparse
import io
import subprocess
from pathlib import Path
from typing import Any

import pandas as pd

import shrinkzoo as sz
from benchmarks.scoring import quieten, show

WIDE = "normal(scale=10)"
# Each name is also that of a fit in published.R: the file, the outcome, and how to fit it.
MODELS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "sleepstudy": ("sleepstudy", "Reaction", {"formula": "Days + (Days | Subject)"}),
    "cox": ("lung", "time", {"formula": "age + sex + `wt.loss`", "likelihood": "cox"}),
    "weibull": ("lung", "time", {"formula": "age + sex + `ph.ecog`", "likelihood": "weibull"}),
    "wine": ("wine-bitterness", "rating", {"formula": "temp + contact", "likelihood": "ordinal"}),
    "judges": (
        "wine-bitterness",
        "rating",
        {"formula": "temp + contact + (1 | judge)", "likelihood": "ordinal"},
    ),
}


def in_r(name: str, arguments: argparse.Namespace) -> pd.DataFrame:
    command = [arguments.rscript, Path(__file__).with_suffix(".R"), arguments.data, name]
    return pd.read_csv(io.StringIO(subprocess.check_output(command, text=True)))


def slopes(name: str, arguments: argparse.Namespace) -> dict[str, Any]:
    """The worst over the slopes and the seeds."""
    file, outcome, options = MODELS[name]
    frame = pd.read_csv(arguments.data / f"{file}.csv")
    theirs = in_r(name, arguments)
    common = {"prior": WIDE, "method": arguments.method, "missing": "drop", "progress": False}
    fits = [
        sz.fit(frame, frame[outcome], events=frame.get("event"), seed=seed, **common, **options)
        for seed in arguments.seeds
    ]
    ours = [fit.summary().iloc[: len(theirs)].reset_index() for fit in fits]
    gaps = pd.concat([(own["mean"] - theirs["estimate"]).abs() / theirs["se"] for own in ours])
    ratios = pd.concat([own["sd"] / theirs["se"] for own in ours])
    return {
        "fit": name,
        "trusted": all(fit.diagnostics.trusted for fit in fits),
        "largest gap, in standard errors": gaps.max(),
        "least sd / standard error": ratios.min(),
        "greatest": ratios.max(),
    }


def curve(size: int, prior: str | None, arguments: argparse.Namespace) -> dict[str, Any]:
    frame = pd.read_csv(arguments.data / "mcycle.csv")
    theirs = in_r(str(size), arguments)
    options = {"formula": f"s(times, k={size})", "prior": prior, "method": arguments.method}
    fits = [
        sz.fit(frame, frame["accel"], seed=x, progress=False, **options) for x in arguments.seeds
    ]
    gaps = [(fit.predict(frame)["mean"] - theirs["estimate"]).abs() / theirs["se"] for fit in fits]
    return {
        "k": size,
        "prior": prior or "default",
        "trusted": all(fit.diagnostics.trusted for fit in fits),
        "largest gap, in standard errors": pd.concat(gaps).max(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1000, 1001, 1002])
    arguments = parser.parse_args()
    quieten()
    show("slopes", (slopes(name, arguments) for name in MODELS))
    curves = (curve(size, prior, arguments) for size in (10, 20, 40) for prior in (WIDE, None))
    show("mcycle: mgcv's 95% band reaches 1.96 standard errors", curves)


if __name__ == "__main__":
    main()
