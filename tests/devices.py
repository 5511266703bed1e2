"""Every method, model and likelihood at least once, for the checks that concern a device."""

from math import isqrt
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkzoo.data.sparse import FEWEST_CELLS


class Case(NamedTuple):
    model: str
    method: str
    prior: str
    likelihood: str
    formula: str | None = None
    storage: str | None = None  # "sparse", or "wide" for more columns than rows

    def __str__(self):
        return " ".join(filter(None, self))

    def arguments(self, rows=150, columns=3, seed=0):
        """For `fit`. Only the first column matters."""
        rng = np.random.default_rng(seed)
        if self.storage == "wide":
            rows, columns = rows // 10 + 30, rows // 5 + 30
        side = max(4, isqrt(columns))
        X = rng.normal(size=(rows, side**2 if self.model == "cnn" else columns))
        signal = 1.5 * X[:, 0]
        y = {
            "bernoulli": signal + rng.logistic(size=rows) > 0,
            "categorical": np.digitize(signal + rng.logistic(size=rows), [-1, 1]),
            "poisson": rng.poisson(np.exp(signal / 2)),
            "negative-binomial": rng.poisson(np.exp(signal / 2) * rng.gamma(2, 0.5, rows)),
        }.get(self.likelihood, signal + rng.normal(size=rows))
        if self.likelihood in ("gamma", "lognormal", "cox", "weibull"):
            y = np.exp(y / 2)
        if self.likelihood in ("ordinal", "binomial"):
            y = np.digitize(y, [-1, 0, 1])
        found = self._asdict() | {"X": X, "y": y, "likelihood_weight": 1}
        del found["storage"]
        if self.likelihood in ("cox", "weibull"):
            found |= {"y": np.minimum(y, 2), "events": y < 2}
        if self.likelihood == "binomial":
            found["trials"] = 3
        if self.formula:
            found["X"] = pd.DataFrame(X).add_prefix("x").assign(g=np.arange(rows) % 10)
        if self.storage == "sparse":  # as a small matrix would be made dense
            zeros = sparse.csr_array((rows, 4 * columns + FEWEST_CELLS // rows))
            found["X"] = sparse.hstack([sparse.csr_array(X), zeros], format="csr")
        if self.model == "mil":
            found["bags"] = np.arange(rows)
        if self.model == "cnn":
            found["model"] = f"cnn(shape=[{side}, {side}], channels=[8], kernel=3, hidden=[8])"
        if self.model == "flax":
            found["model"] = _module(columns)
        return found


def _module(columns):
    from flax import nnx

    rngs = nnx.Rngs(0)
    return nnx.Sequential(
        lambda rows: rows[..., None],
        nnx.Conv(1, 2, (2,), rngs=rngs),
        lambda maps: nnx.tanh(maps).reshape(len(maps), -1),
        nnx.Linear(2 * columns, 1, rngs=rngs),
    )


CASES = [
    Case("linear", "nuts", "spike-and-slab", "categorical"),
    Case("linear", "gibbs", "r2d2", "categorical"),
    Case("linear", "gibbs", "horseshoe", "student-t"),
    Case("linear", "gibbs", "spike-and-slab", "negative-binomial"),
    Case("linear", "exact", "normal(scale=1)", "normal(noise=1)"),
    Case("linear", "cavi", "horseshoe", "normal"),
    Case("linear", "cavi", "ard", "lognormal"),
    Case("linear", "svi(batch_size=32)", "spike-and-slab", "bernoulli"),
    Case("linear", "svi(guide=full-rank)", "r2d2", "poisson"),
    Case("linear", "nuts", "laplace", "gamma"),
    Case("linear", "vprop", "spike-and-slab", "categorical"),
    Case("linear", "von", "ridge", "bernoulli"),
    Case("linear", "constant-sgd", "ard", "normal"),
    Case("mlp", "vogn(batch_size=32)", "ard", "categorical"),
    Case("mlp", "map", "laplace(scale=1)", "categorical"),
    Case("mlp", "ensemble", "normal(scale=1)", "normal"),
    Case("mlp", "sgld(batch_size=32)", "horseshoe", "bernoulli"),
    Case("mlp", "variational-dropout", "normal-jeffreys", "normal"),
    Case("mil", "mc-dropout", "normal(scale=1)", "bernoulli"),
    Case("mil", "nuts(warmup=300, draws=300)", "spike-and-slab", "bernoulli"),
    Case("mil", "ivon(batch_size=32)", "ard", "categorical"),
    Case("mil", "vadam(members=5)", "ard(per=unit)", "bernoulli"),
    Case("cnn", "vadam", "ard(per=unit)", "normal"),
    Case("flax", "vadam", "ard", "normal"),
    Case("linear", "nuts", "regularized-horseshoe", "cox", "x0 + s(x1) + (1 + x0 | g)"),
    Case("linear", "svi", "horseshoe", "weibull", ". + (1 | g)"),
    Case("linear", "vadam", "ard", "ordinal", "x0 + s(x1) + (1 + x0 | g)"),
    Case("linear", "gibbs", "r2d2", "binomial"),
    Case("linear", "ep", "horseshoe", "bernoulli", "x0 + s(x1) + (1 + x0 | g)"),
    Case("linear", "ep", "spike-and-slab", "normal", storage="wide"),
    Case("linear", "ep", "horseshoe-plus", "cox"),
    Case("linear", "vadam(batch_size=32)", "horseshoe", "bernoulli", storage="sparse"),
    Case("linear", "nuts", "laplace", "poisson", storage="sparse"),
]
