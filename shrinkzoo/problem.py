"""From a user's data and choices to a checked target. Nothing is fitted here."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkzoo.analysis.setup import Setup, Training
from shrinkzoo.choices import canonical
from shrinkzoo.data.checks import as_column, as_numbers, as_row_weights, as_table, is_numeric
from shrinkzoo.data.encoding import Features, Outcome, locate
from shrinkzoo.errors import InputError, flag, listing, positive, suggestion
from shrinkzoo.models.joint import Target, count_scales
from shrinkzoo.models.likelihoods import LIKELIHOODS, Likelihood
from shrinkzoo.models.linear import MODELS
from shrinkzoo.models.network import Layout
from shrinkzoo.models.priors import PRIORS
from shrinkzoo.vetting import surprises, vet

WIDE = 10.0  # the prior sd of an intercept, in multiples of the size of y


@dataclass(frozen=True)
class Problem:
    target: Target
    setup: Setup
    training: Training


def is_auto(choice: object) -> bool:
    return choice is None or (isinstance(choice, str) and canonical(choice) == "auto")


def pose(
    X: Any,
    y: Any,
    *,
    model: Any = None,
    likelihood: Any = "auto",
    prior: Any = None,
    weights: Any = None,
    unshrunk: str | Iterable[str] = (),
    standardize: bool = True,
    likelihood_weight: float | str = "auto",
) -> Problem:
    model = MODELS.resolve("linear" if model is None else model)
    prior = PRIORS.resolve(model.default_prior if prior is None else prior)
    standardize = flag("standardize", standardize)
    temper = 1.0 if is_auto(likelihood_weight) else positive("likelihood_weight", likelihood_weight)
    num_rows = len(as_table(X))
    y = as_column(y, "y", X, num_rows)
    row_weights = as_row_weights(weights, X, num_rows)

    notices: list[str] = []
    if is_auto(likelihood):
        likelihood, notice = _choose_likelihood(y)
        notices.append(notice)
    outcome, likelihood, size = _learn_outcome(
        y, LIKELIHOODS.resolve(likelihood), row_weights, model.intercept, standardize
    )
    features = Features.learn(X, row_weights, model.intercept, standardize)
    if features.set_aside:
        notices.append(f"Set aside as constant: {listing(map(repr, features.set_aside), 20)}.")
    inputs = features.encode(features.select(as_table(X)))
    num_outputs = likelihood.num_outputs(len(outcome.labels or ()))
    layout = Layout(len(features.names), num_outputs, _positions(unshrunk, features))
    prior = prior.resolve(count_scales(prior, model.shrunk_shapes(layout)))

    column_sizes = locate(inputs[:, layout.unshrunk], row_weights, centred=False)[1]
    wide = {"intercept": np.array(WIDE * size), "unshrunk": WIDE * size / column_sizes[:, None]}
    arrays: dict[str, Any] = {  # NumPy's, until they are put on a device
        "inputs": inputs,
        "outcome": outcome.encode(y),
        "row_weights": temper * row_weights,
        "num_rows": row_weights.sum(),
        "wide_scales": {name: wide[name] for name in model.wide_shapes(layout)},
    }
    target = Target(model, layout, prior, likelihood.rescaled(outcome.scale), **arrays)
    caveats = vet(target)
    if outcome.labels and num_outputs == 1:
        notices.append("Coefficients are log odds of {1!r} against {0!r}.".format(*outcome.labels))
    observed = arrays["outcome"] if outcome.labels else as_numbers(y, "y").copy()
    setup = Setup(
        model=model,
        likelihood=likelihood,
        prior=str(prior),
        features=features,
        outcome=outcome,
        unshrunk=[features.names[index] for index in layout.unshrunk],
        wide_scales=wide["unshrunk"].ravel().tolist(),
        fixed_scale=getattr(prior, "scale", None) or 1.0,
        point_mass=prior.point_mass,
        likelihood_weight=temper,
        fingerprint=_fingerprint(target, features, outcome),
        notices=[*notices, *surprises(target, size)],
        caveats=caveats,
    )
    return Problem(target, setup, Training(inputs, observed, row_weights))


def _choose_likelihood(y: pd.Series) -> tuple[str, str]:
    count = y.nunique()
    if count == 2:
        return "bernoulli", "Chose the bernoulli likelihood, as y has two distinct values."
    if not is_numeric(y) and not _is_numbers_with_a_slip(y):
        return "categorical", f"Chose the categorical likelihood, as y has {count} labels."
    notice = "Chose the normal likelihood, as y holds numbers."
    if count <= min(10, len(y) / 5):
        notice += f" If its {count} values are classes, ask for the categorical likelihood."
    return "normal", notice


def _is_numbers_with_a_slip(y: pd.Series) -> bool:
    """Whether y is a measurement that a stray word has turned into text."""
    if isinstance(y.dtype, pd.CategoricalDtype):
        return False
    return pd.to_numeric(y, errors="coerce").nunique() > max(10, y.nunique() / 2)


def _learn_outcome(
    y: pd.Series, likelihood: Likelihood, weights: np.ndarray, centred: bool, standardize: bool
) -> tuple[Outcome, Likelihood, float]:
    """The encoding of y, the likelihood resolved for it, and the size of the encoded y."""
    if likelihood.labelled:
        return Outcome.of_labels(y), likelihood, 1.0
    values = as_numbers(y, "y")
    centre, size = map(float, locate(values, weights, centred))
    likelihood = likelihood.resolve(size if locate(values, weights, centred=True)[1] else 0.0)
    noise = likelihood.options().get("noise") or 0.0
    scale = (size or noise) if standardize else 1.0
    return Outcome(None, centre, scale), likelihood, max(size, noise) / scale


def _positions(unshrunk: Any, features: Features) -> tuple[int, ...]:
    if unshrunk is None:
        return ()
    several = isinstance(unshrunk, Iterable) and not isinstance(unshrunk, str)
    names = {str(name) for name in (unshrunk if several else [unshrunk])}
    for name in sorted(names - set(features.columns)):
        advice = suggestion(name, features.columns)
        raise InputError(f"unshrunk names {name!r}, which is not a column of X. {advice}")
    return tuple(index for index, name in enumerate(features.names) if name in names)


def _fingerprint(target: Target, features: Features, outcome: Outcome) -> str:
    """Equal for two fits of the same posterior, with rows and columns in the same order."""
    choices = (target.model, target.layout, target.prior, target.likelihood, features.names)
    digest = hashlib.sha256(repr((choices, features.centre, features.scale, outcome)).encode())
    for array in (target.inputs, target.outcome, target.row_weights, target.num_rows):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
