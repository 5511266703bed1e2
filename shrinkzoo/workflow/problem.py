"""From a user's data and choices to a checked target. Nothing is fitted here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkzoo.analysis.predict.new_rows import require_bags_match
from shrinkzoo.analysis.setup import Setup, Training
from shrinkzoo.choices import canonical
from shrinkzoo.data.checks import as_counts, as_numbers, has_names, is_numeric
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.design.terms import Recipe
from shrinkzoo.data.outcome import Outcome
from shrinkzoo.data.sample import Sample
from shrinkzoo.errors import InputError, flag, positive
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.tuning.ridge import choose_precision
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.base import Layout
from shrinkzoo.models.joint import Target, count_scales
from shrinkzoo.models.likelihoods import LIKELIHOODS, Likelihood
from shrinkzoo.models.linear import Linear
from shrinkzoo.models.priors import PRIORS, Ridge
from shrinkzoo.models.registry import resolve_model
from shrinkzoo.workflow.identifiability import surprises
from shrinkzoo.workflow.target import build_target, grouped, scale_outcome, settle


@dataclass(frozen=True)
class Problem:
    target: Target
    setup: Setup
    training: Training
    may_temper: bool  # whether the likelihood weight was left to us

    def sharing_rows(self, other: "Problem") -> "Problem":
        """This problem without its own copy of the data, which must be the other's."""
        target = replace(self.target, inputs=other.target.inputs)
        return replace(self, target=target, training=other.training)


def is_auto(choice: object) -> bool:
    return choice is None or (isinstance(choice, str) and canonical(choice) == "auto")


def prior_for(method: Any, prior: Any) -> Any:
    """Left out, the prior is the method's own if it has one, and else the model's default."""
    return METHODS.resolve(method).own_prior if prior is None and not is_auto(method) else prior


def pose(
    X: Any,
    y: Any,
    *,
    model: Any = None,
    likelihood: Any = "auto",
    prior: Any = None,
    bags: Any = None,
    weights: Any = None,
    offset: Any = None,
    unshrunk: str | Iterable[str] = (),
    formula: str | None = None,
    standardize: bool = True,
    missing: str = "impute",
    likelihood_weight: float | str = "auto",
) -> Problem:
    model = resolve_model(("linear" if bags is None else "mil") if model is None else model)
    require_bags_match(model, bags)
    prior = PRIORS.resolve(model.default_prior if prior is None else prior)
    standardize = flag("standardize", standardize)
    temper = 1.0 if is_auto(likelihood_weight) else positive("likelihood_weight", likelihood_weight)
    sample = Sample.of(X, y, bags, weights, offset, formula, missing)
    y, row_weights, notices = sample.y, sample.weights, []
    if sample.survey.formula and not sample.survey.formula.intercept:
        if not isinstance(model, Linear):
            raise InputError(
                "A network always has biases, so its formula cannot drop the intercept."
            )
        model = replace(model, intercept=False)

    if is_auto(likelihood):
        likelihood, notice = _choose_likelihood(y)
        notices.append(notice)
    outcome, likelihood, size = _learn_outcome(
        sample, LIKELIHOODS.resolve(likelihood), model.centred, standardize
    )
    table, by_row = sample.table, sample.table_weights
    recipe = Recipe.learn(table, by_row, sample.survey, model.centred, sample.strict)
    features, encoded = Features.learn(
        table, has_names(X), recipe, by_row, model.centred, standardize, keep_all=not model.layers
    )
    notices += sample.notices + features.describe(table, list(sample.survey.kinds))
    inputs = Bags.of(encoded, sample.grouping.sizes) if sample.grouping else encoded
    num_outputs = likelihood.num_outputs(len(outcome.labels or ()))
    if num_outputs > 1 and offset is not None:
        raise InputError(
            "An offset moves all classes alike, which categorical cannot see. Leave it out."
        )
    layout = Layout(len(features.names), num_outputs, features.positions(_names(unshrunk)))
    model = model.bound(grouped(layout, features, prior))
    prior = prior.resolve(count_scales(prior, model.unit_shapes(grouped(layout, features, prior))))

    if outcome.labels and num_outputs == 1 and model.identified:
        notices.append("Coefficients are log odds of {1!r} against {0!r}.".format(*outcome.labels))
    observed = outcome.encode(y) if outcome.labels else as_numbers(y, "y").copy()
    ids = np.array([str(bag) for bag in sample.grouping.ids]) if sample.grouping else None
    shift = None if sample.offset is None else sample.offset / outcome.scale
    training = Training(inputs, observed, row_weights, ids, shift)
    setup = Setup(
        model=model,
        likelihood=likelihood,
        prior=str(prior),
        features=features,
        outcome=outcome,
        unshrunk=[features.names[index] for index in layout.unshrunk],
        wide_scales=[],
        fixed_scale=1.0,
        point_mass=False,
        likelihood_weight=temper,
        fingerprint="",
        notices=notices,
        caveats=[],
        bag_column=sample.bag_column,
        size=size,
        standardize=standardize,
    )
    if isinstance(prior, Ridge) and isinstance(prior.precision, str):
        precision, notice = choose_precision(build_target(setup, training, prior), prior.precision)
        prior, notices = Ridge(precision=float(f"{precision:.4g}")), [*notices, notice]
    setup, target = settle(setup, training, prior)
    setup = replace(setup, notices=[*notices, *surprises(target, size)])
    return Problem(target, setup, training, is_auto(likelihood_weight))


def _choose_likelihood(y: pd.Series) -> tuple[str, str]:
    count = y.nunique()
    if count == 2:
        return "bernoulli", "Chose the bernoulli likelihood, as y has two distinct values."
    if not is_numeric(y) and not _is_numbers_with_a_slip(y):
        return "categorical", f"Chose the categorical likelihood, as y has {count} labels."
    notice = "Chose the normal likelihood, as y holds numbers."
    if count <= min(10, len(y) / 5):
        notice += f" If its {count} values are classes, ask for the categorical likelihood."
    elif is_numeric(y) and 0 <= y.min() <= 1 and (y % 1 == 0).all():
        notice += " If they are counts, ask for the negative-binomial likelihood."
    return "normal", notice


def _is_numbers_with_a_slip(y: pd.Series) -> bool:
    """Whether y is a measurement that a stray word has turned into text."""
    if isinstance(y.dtype, pd.CategoricalDtype):
        return False
    numbers = pd.to_numeric(y, errors="coerce")
    rare = numbers.isna().sum() <= min(2, len(y) / 10)
    return numbers.nunique() > (1 if rare else max(10, y.nunique() / 2))


def _learn_outcome(
    sample: Sample, likelihood: Likelihood, centred: bool, standardize: bool
) -> tuple[Outcome, Likelihood, float]:
    """The encoding of y, the likelihood resolved for it, and the size of the encoded y."""
    y, weights = sample.y, sample.weights
    if likelihood.labelled:
        return Outcome.of_labels(y), likelihood, 1.0
    if likelihood.kind == "counts":
        if not weights @ as_counts(y, "y"):
            raise InputError("y is constant: every count is zero.")
        return Outcome(counts=True), likelihood, 1.0
    values = as_numbers(y, "y") - (0.0 if sample.offset is None else sample.offset)
    return scale_outcome(values, weights, likelihood, centred, standardize)


def _names(unshrunk: Any) -> set[str]:
    several = isinstance(unshrunk, Iterable) and not isinstance(unshrunk, str)
    return {str(name) for name in (unshrunk if several else [unshrunk]) if name is not None}
