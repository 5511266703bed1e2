"""Small seeded fits of many kinds, and the answers that a release gave for them.

Only public names are used, so that any release can run this file. To pin one, check it out and run
`python -m tests.release.cases FORMAT_VERSION CASE...`, which writes each one's file and answers.
The exception is the size from which draws are packed, which no small fit would reach.
"""

import json
import sys
import warnings
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

import shrinkzoo as sz

SAVED = Path(__file__).with_name("saved")
ROWS = 40


def table(seed):
    """Predictors in their own units, an outcome of each kind, and the other per-row arguments."""
    rng = np.random.default_rng(seed)
    standard = rng.normal(size=(ROWS, 3))
    signal = standard[:, 0] - 0.5 * standard[:, 1]
    frame = pd.DataFrame(standard * [1, 10, 0.1] + [0, 50, 1], columns=["dose", "age", "hour"])
    exposure = rng.uniform(5, 50, ROWS)
    bag = np.arange(ROWS) // 3
    return frame.assign(
        site=rng.permutation(np.resize(["east", "north", "west"], ROWS)),
        patchy=frame["hour"].mask(np.arange(ROWS) % 9 == 4),
        level=100 + 20 * signal + 10 * rng.normal(size=ROWS),
        cured=np.where(signal + rng.logistic(size=ROWS) > 0, "yes", "no"),
        grade=np.array(["a", "b", "c"])[np.digitize(signal + rng.logistic(size=ROWS), [-1, 1])],
        visits=rng.poisson(exposure * np.exp(signal / 2 - 2) * rng.gamma(4, 0.25, ROWS)),
        exposure=np.log(exposure),
        weight=np.resize([1.0, 0.0, 2.0, 0.5], ROWS),
        bag=[f"b{number}" for number in bag],
        active=bag % 2 == 1,
        ward=np.arange(ROWS) % (6 + seed),
        died=np.arange(ROWS) % 4 > 0,
        tried=20 + np.arange(ROWS) % 3,
    )


@dataclass(frozen=True)
class Case:
    y: str
    choices: dict
    columns: dict = field(default_factory=dict)  # of the table, by the argument that takes each
    predictors: tuple = ("dose", "age", "hour")
    prune: dict | None = None
    update: bool = False
    packed: bool = False
    sparse: bool = False
    repeatable: bool = True  # False for a run so long that another CPU's rounding changes its path

    @property
    def seeded_since(self):
        """The first format version whose seeded results it still gives."""
        # Since 4, the chains of a linear model start from a barely shrunk fit too.
        if self.choices.get("method", "").startswith("gibbs"):
            return 5  # since when it has a kernel in Numba
        if "bags" in self.columns:
            return 9  # since when each bag counts once in the standardization
        is_sampled = self.choices.get("method", "").startswith("nuts")
        return 4 if is_sampled and "model" not in self.choices else 1

    def rows(self, seed):
        frame = table(seed)
        columns = {argument: frame[name] for argument, name in self.columns.items()}
        X = frame[list(self.predictors)]
        if self.sparse:
            X = scipy.sparse.csr_array(X * (np.arange(X.size).reshape(X.shape) % 5 == 0))
        return {"X": X, "y": frame[self.y]} | columns

    def module(self):
        """What `load` needs besides the file."""
        if self.choices.get("model") != "flax":
            return {}
        from flax import nnx

        layer = nnx.Linear(3, 1, rngs=nnx.Rngs(0))
        layer.kernel[...] = np.full((3, 1), 0.1, np.float32) * [[1], [2], [3]]
        return {"model": layer}

    def fit(self):
        packing = mock.patch("shrinkzoo.inference.mcmc.trace.MAX_UNPACKED", 0)
        with (
            warnings.catch_warnings(action="ignore", category=sz.ConvergenceWarning),
            packing if self.packed else nullcontext(),
            mock.patch("shrinkzoo.data.sparse.FEWEST_CELLS", 0) if self.sparse else nullcontext(),
        ):
            fit = sz.fit(**self.rows(0), **self.choices | self.module())
            if self.update:
                fit = fit.update(**self.rows(1))
        return fit if self.prune is None else fit.prune(**self.prune)

    def answers(self, fit):
        scored = self.rows(2)
        scored.pop("weights", None)
        new = {name: values for name, values in scored.items() if name not in ("y", "events")}
        checks = asdict(fit.diagnostics)
        del checks["seconds"]
        checks["problems"] = len(checks["problems"])
        summary = fit.summary()
        return {
            "choices": [fit.model, fit.prior, fit.method],
            "names": [list(summary.index), list(summary.columns)],
            "diagnostics": checks,
            "num_parameters": fit.num_parameters,
            "log_evidence": fit.log_evidence,
            "summary": summary.to_numpy().tolist(),
            "predict": fit.predict(**new)[:4].to_numpy().tolist(),
            "uncertainty": fit.uncertainty(**new)[:4].to_numpy().tolist(),
            "log_density": fit.log_density(**scored)[:4].tolist(),
        }


KNOWN = {"likelihood": "normal(noise=10)", "prior": "normal(scale=1)"}
SHORT_NUTS = "nuts(chains=2, warmup=8, draws=8, max_tree_depth=3)"
SHORT_GIBBS = "gibbs(chains=2, warmup=20, draws=20)"
SMALL_MLP = "mlp(hidden=[3], activation=tanh)"

CASES = {
    "exact-offset": Case("level", KNOWN | {"unshrunk": "age"}, {"offset": "age"}, ("dose", "age")),
    "exact-updated": Case("level", KNOWN, {"weights": "weight"}, ("dose",), update=True),
    "gibbs-formula": Case(
        "level",
        {
            "prior": "horseshoe(per=unit)",
            "method": "gibbs(chains=2, draws=2500)",
            "formula": "dose + site + center(patchy)",
        },
        predictors=("dose", "site", "patchy"),
        repeatable=False,
    ),
    "gibbs-cells": Case(
        "level",
        {
            "prior": "horseshoe(per=unit)",
            "method": SHORT_GIBBS,
            "formula": "site * cured + patchy + hour",
        },
        predictors=("site", "cured", "patchy", "hour"),
    ),
    "nuts-bernoulli": Case(
        "cured",
        {"prior": "normal(scale=1)", "method": "nuts(chains=2, draws=600)", "standardize": False},
        predictors=("dose",),
        repeatable=False,
    ),
    "gibbs-projected": Case("level", {"method": SHORT_GIBBS}, prune={}),
    "gibbs-counts": Case(
        "visits",
        {"likelihood": "negative-binomial", "prior": "laplace", "method": SHORT_GIBBS},
        {"offset": "exposure", "weights": "weight"},
    ),
    "gibbs-softmax": Case(
        "grade", {"prior": "spike-and-slab", "method": SHORT_GIBBS, "unshrunk": "age"}
    ),
    "nuts-student-t": Case(
        "level", {"likelihood": "student-t", "prior": "r2d2", "method": SHORT_NUTS}
    ),
    "nuts-gamma": Case("level", {"likelihood": "gamma", "method": SHORT_NUTS}),
    "nuts-sparse": Case("level", {"prior": "spike-and-slab", "method": SHORT_NUTS}, packed=True),
    "nuts-float32": Case("level", {"method": SHORT_NUTS}, packed=True),
    "gibbs-lognormal": Case(
        "level", {"likelihood": "lognormal", "method": SHORT_GIBBS}, {"offset": "exposure"}
    ),
    "cavi-ridge": Case("level", {"prior": "ridge", "method": "cavi"}, predictors=("dose",)),
    "svi-poisson": Case(
        "visits",
        {"likelihood": "poisson", "prior": "normal(scale=1)", "method": "svi(steps=40)"},
        {"offset": "exposure"},
        ("dose",),
        update=True,
    ),
    "vadam-tempered": Case(
        "cured",
        {"prior": "ard", "method": "vadam(steps=40, batch_size=16)", "likelihood_weight": 2},
        predictors=("dose",),
    ),
    "map-lasso": Case(
        "level",
        {
            "model": "linear(intercept=False)",
            "prior": "laplace(scale=0.05)",
            "method": "map(steps=40)",
        },
    ),
    "mlp-pruned": Case(
        "level", {"model": SMALL_MLP, "method": "vadam(steps=40)"}, prune={"keep": 8}
    ),
    "mlp-nuts": Case("grade", {"model": SMALL_MLP, "prior": "normal", "method": SHORT_NUTS}),
    "mlp-ensemble": Case(
        "cured",
        {"model": SMALL_MLP, "prior": "normal(scale=1)", "method": "ensemble(steps=40, members=2)"},
    ),
    "mil-ivon": Case(
        "active",
        {
            "model": "mil(instance=[2], bag=[], pooling=attention)",
            "method": "ivon(steps=40, batch_size=5)",
            "likelihood_weight": 1,
        },
        {"bags": "bag"},
    ),
    "cnn-mixture": Case(
        "level",
        {
            "model": "cnn(shape=[2, 2], channels=[2], kernel=1, hidden=[2], activation=tanh)",
            "prior": "ard(per=unit)",
            "method": "vadam(steps=40, members=2)",
        },
        predictors=("dose", "age", "hour", "exposure"),
        prune={"keep": 24},
    ),
    "flax-vadam": Case("level", {"model": "flax", "method": "vadam(steps=40)"}),
    "gibbs-terms": Case(
        "level",
        {"method": SHORT_GIBBS, "formula": "dose + s(age, k=5) + (dose | ward) + (1 | site)"},
        predictors=("dose", "age", "ward", "site"),
    ),
    "gibbs-cox": Case(
        "level",
        {"method": SHORT_GIBBS, "formula": "dose + age + (1 | ward)"},
        {"events": "died"},
        ("dose", "age", "ward"),
        prune={"keep": 2},
    ),
    "gibbs-weibull": Case(
        "level", {"likelihood": "weibull", "method": SHORT_GIBBS}, {"events": "died"}
    ),
    "gibbs-censored": Case(
        "level", {"likelihood": "lognormal", "method": SHORT_GIBBS}, {"events": "died"}
    ),
    "gibbs-ordinal": Case(
        "grade", {"likelihood": "ordinal(levels=[c, b, a])", "method": SHORT_GIBBS}
    ),
    "nuts-binomial": Case(
        "ward",
        {"method": SHORT_NUTS, "column_groups": {"pair": ["dose", "hour"]}},
        {"trials": "tried"},
    ),
    "gibbs-matrix": Case("cured", {"method": SHORT_GIBBS}, sparse=True),
    "ep-horseshoe": Case(
        "level", {"prior": "horseshoe", "method": "ep"}, {}, ("dose",), repeatable=False
    ),
}


def record(version, *names):
    for name in names:
        case = CASES[name]
        path = SAVED / f"v{version}-{name}.nc"
        fit = case.fit()
        fit.save(path)
        _drop_pointwise_groups(path)
        path.with_suffix(".json").write_text(json.dumps(case.answers(fit)) + "\n", "utf-8")


def _drop_pointwise_groups(path):
    """They are most of a file, and `load` never reads them."""
    tree = xr.load_datatree(path, engine="h5netcdf")
    tree.drop_nodes(["log_likelihood", "posterior_predictive"]).to_netcdf(path, engine="h5netcdf")


if __name__ == "__main__":
    record(*sys.argv[1:])
