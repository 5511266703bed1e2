"""From a user's data and choices to a checked target. Nothing is fitted here."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from shrinkzoo.analysis.comparison.identity import fingerprint
from shrinkzoo.analysis.predict.new_rows import require_bags_match
from shrinkzoo.analysis.setup import Origin, PriorRecord, Setup
from shrinkzoo.choices import is_auto
from shrinkzoo.data.checks import has_names
from shrinkzoo.data.design.column_groups import read_column_groups
from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.design.group_terms import GroupTerm
from shrinkzoo.data.design.pixels import require_pixels
from shrinkzoo.data.design.sources import encode_sources, recipes_of, source_columns
from shrinkzoo.data.design.terms import Recipe
from shrinkzoo.data.observations import Observations
from shrinkzoo.data.sample import Sample
from shrinkzoo.data.sparse import SparseTable
from shrinkzoo.errors import InputError, flag, listing, positive
from shrinkzoo.inference import METHODS
from shrinkzoo.inference.tuning.ridge import choose_precision
from shrinkzoo.models.bags import Bags
from shrinkzoo.models.base import Model
from shrinkzoo.models.design import DenseDesign, Membership
from shrinkzoo.models.joint import Target, count_scales
from shrinkzoo.models.likelihoods import LIKELIHOODS
from shrinkzoo.models.likelihoods.auto import choose_likelihood
from shrinkzoo.models.priors import PRIORS, Flat, Normal, Prior, Ridge
from shrinkzoo.models.registry import resolve_model
from shrinkzoo.models.rows import Response, Rows
from shrinkzoo.models.sparse import SparseDesign
from shrinkzoo.runtime.progress import muted, notify
from shrinkzoo.workflow.grouping import learn_group_terms, require_linear_model, vet_group_terms
from shrinkzoo.workflow.identifiability import surprises, vet
from shrinkzoo.workflow.influence import influence_notices
from shrinkzoo.workflow.newton import Expansion
from shrinkzoo.workflow.target import build_target, grouped, level_scales


@dataclass(frozen=True)
class Problem:
    setup: Setup
    rows: Rows  # as the fit will keep them
    target: Target  # as the method takes them
    may_temper: bool = False  # whether the likelihood weight was left to us
    warnings: tuple[str, ...] = ()  # those of the setup's notices that are given as warnings
    expansion: Expansion | None = None  # of the rows on disk, if the target only stands for that

    @classmethod
    def of(cls, setup: Setup, rows: Rows, prior: Prior) -> Self:
        """With all in the setup that follows from the prior and the rows."""
        if setup.model.output_bias:
            encoding = setup.encoding._replace(baseline=setup.likelihood.baseline(rows))
            setup = replace(setup, encoding=encoding)
        setup = replace(setup, level_scales=level_scales(setup, rows, prior))
        target = build_target(setup, rows, prior)
        settled = replace(
            setup,
            prior=PriorRecord.of(prior),
            caveats=vet(target),
            wide_scales=np.ravel(target.wide_scales.get("unshrunk", [])).tolist(),
        )
        return cls(settled, rows, target)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.setup, self.rows)

    def changed(self, **fields: Any) -> Self:
        """With these fields of its setup replaced."""
        return replace(self, setup=replace(self.setup, **fields))

    def noting(self, *notices: str) -> Self:
        return self.changed(notices=[*self.setup.notices, *notices])

    def sharing_rows(self, other: "Problem") -> Self:
        """This problem without its own copy of the data, which must be the other's."""
        return replace(self, rows=other.rows, target=replace(self.target, rows=other.target.rows))


def announce(problems: Iterable[Problem], stacklevel: int = 1) -> None:
    """Give each of their notices once. `stacklevel` counts from the caller."""
    is_warning = {x: x in problem.warnings for problem in problems for x in problem.setup.notices}
    for notice in is_warning:
        if is_warning[notice]:
            warnings.warn(notice, stacklevel=stacklevel + 1)
        else:
            notify(notice)


def prior_for(method: object, prior: Any) -> Any:
    """Left out, the prior is the method's own if it has one, and else the model's default."""
    return METHODS.resolve(method).own_prior if prior is None and not is_auto(method) else prior


def pose(
    given: Observations,
    *,
    model: Any = None,
    likelihood: Any = "auto",
    prior: Any = None,
    unshrunk: str | Iterable[str] = (),
    formula: str | None = None,
    column_groups: object = None,
    standardize: bool = True,
    missing: str = "impute",
    likelihood_weight: float | str = "auto",
) -> Problem:
    """The options are as for `fit`."""
    if model is None:
        model = "linear" if given.bags is None else "mil"
    model = resolve_model(model)
    require_bags_match(model, given.bags)
    prior = PRIORS.resolve(model.default_prior if prior is None else prior)
    standardize = flag("standardize", standardize)
    may_temper = is_auto(likelihood_weight)
    likelihood_weight = 1.0 if may_temper else positive("likelihood_weight", likelihood_weight)

    sparse = SparseTable.of(given.X) if model.terms and formula is None else None
    sample = Sample.of(
        replace(given, X=sparse.without_columns) if sparse else given, formula, missing
    )
    require_linear_model(model, sample.survey.formula)
    if sample.survey.formula and not sample.survey.formula.intercept:
        model = model.without_intercept()
    notices = []
    if is_auto(likelihood):
        likelihood, notice = choose_likelihood(sample.response)
        notices.append(notice)
    likelihood = LIKELIHOODS.resolve(likelihood).for_columns(sample.response)
    likelihood.require_columns(sample.response)
    if likelihood.absorbs_intercept and model.terms and not model.centred:
        raise InputError(
            f"Under {likelihood.name} the intercept is a part of the likelihood, and cannot be "
            "dropped. Leave it in: the summary has no row for it."
        )
    labels = likelihood.find_labels(sample.response)
    response = likelihood.read(sample.response, labels)

    unshrunk = _names(unshrunk)
    weights = sample.table_weights(likelihood.multiplicity(response))
    group_terms = learn_group_terms(sample, weights)
    if sparse:
        features, rows, described = _encode_sparse(
            sample, weights, response, sparse, model, standardize
        )
    else:
        features, rows, described = _encode(
            sample, weights, response, group_terms, model, has_names(given.X), standardize, unshrunk
        )
    recipes = recipes_of(features, group_terms.values())
    sources = [] if model.bagged else source_columns(recipes)
    rows = replace(rows, sources=encode_sources(sample.table, sources, recipes))
    likelihood, encoding = likelihood.learn(rows, labels, model.centred, standardize)
    notices += likelihood.response_notices(rows)
    notices += sample.notices + described
    if model.terms:
        notices += likelihood.coefficient_notices(encoding)

    wide = [features.names[place] for place in _wide_places(features, unshrunk, prior)]
    shared, idle = _column_groups(column_groups, features, wide, model, prior)
    setup = Setup(
        model=model,
        likelihood=likelihood,
        prior=PriorRecord(str(prior)),
        features=features,
        encoding=encoding,
        unshrunk=wide,
        standardize=standardize,
        likelihood_weight=likelihood_weight,
        origin=Origin(outcome=sample.outcome, formula=formula, bag_column=sample.bag_column),
        group_terms=group_terms,
        column_groups=shared,
        source_columns=sources,
    )
    notices += vet_group_terms(setup, rows) + idle
    layout = grouped(setup, prior)
    setup = replace(setup, model=model.bound(layout))
    prior = prior.resolve(count_scales(prior, setup.model.unit_shapes(layout)))
    if isinstance(prior, Ridge) and isinstance(prior.precision, str):
        if layout.is_hierarchical:
            raise InputError(
                f"{prior} does not serve group-level terms or smooths. Give the precision as a "
                "number, or leave it out."
            )
        precision, notice = choose_precision(build_target(setup, rows, prior), prior.precision)
        prior = Ridge(precision=float(f"{precision:.4g}"))
        notices.append(notice)
    problem = replace(Problem.of(setup, rows, prior), may_temper=may_temper)
    influential = influence_notices(problem.setup, rows, prior, sample.table.index)
    problem = replace(problem, warnings=tuple(influential))
    return problem.noting(
        *notices, *surprises(problem.target, rows.weights, encoding.size), *influential
    )


def _wide_places(features: Features, unshrunk: set[str], prior: Prior) -> list[int]:
    """A flat prior has no scale by which to penalize a smooth, so there it gets the wide one."""
    bases = [place for smooth in features.smooths for place in smooth.basis if prior.flat]
    return sorted({*features.positions(unshrunk), *bases})


def _column_groups(
    given: object, features: Features, unshrunk: list[str], model: Model, prior: Prior
) -> tuple[dict[str, list[str]], list[str]]:
    """With a notice if they are idle."""
    groups = read_column_groups(given, features, unshrunk)
    if groups and not model.input_weight:
        kind = "A cnn" if model.image else "A Flax module"
        raise InputError(f"{kind}'s weights belong to no columns, so it has no column_groups.")
    if groups and isinstance(prior, Normal | Ridge | Flat):
        return {}, [f"{prior.name} has no local scales, so column_groups changes nothing."]
    return groups, []


def _encode(
    sample: Sample,
    weights: np.ndarray,
    response: Response,
    group_terms: dict[str, GroupTerm],
    model: Model,
    named: bool,
    standardize: bool,
    unshrunk: set[str],
) -> tuple[Features, Rows, list[str]]:
    """With notices of what became of the columns, and of any empty cells."""
    if model.image:
        require_pixels(sample.table, sample.survey, model.image)
    recipe, predictors, notices = Recipe.learn(
        sample.table, weights, sample.survey, model.centred, sample.strict, unshrunk
    )
    features, matrix = Features.learn(
        sample.table,
        named,
        recipe,
        predictors,
        weights,
        model.centred,
        standardize,
        keep_all=not model.input_weight,
        channels=model.image[-1] if model.image else 0,
    )
    notices = features.describe(sample.table, list(sample.survey.kinds)) + notices
    with muted():  # any missing values have had their notice
        memberships = tuple(Membership(*term.encode(sample.table)) for term in group_terms.values())
    rows = Rows(DenseDesign(matrix, memberships), response, sample.weights, sample.offset)
    if sample.grouping is None:
        return features, rows, notices
    ids = np.array([str(bag) for bag in sample.grouping.ids])
    return features, replace(rows, inputs=Bags.of(matrix, sample.grouping.sizes), ids=ids), notices


def _encode_sparse(
    sample: Sample,
    weights: np.ndarray,
    response: Response,
    table: SparseTable,
    model: Model,
    standardize: bool,
) -> tuple[Features, Rows, list[str]]:
    table = table._replace(matrix=table.matrix[sample.kept])
    features = Features.learn_sparse(table, weights, model.centred, standardize, sample.strict)
    units = np.array(features.centre), np.array(features.scale)
    design = SparseDesign.encoding(features.select_sparse(table), *units)
    used = set(features.names)
    constants = listing((repr(name) for name in features.columns if name not in used), 20)
    notices = [f"Set aside as constant: {constants}."] if constants else []
    return features, Rows(design, response, sample.weights, sample.offset), notices


def _names(unshrunk: Any) -> set[str]:
    several = isinstance(unshrunk, Iterable) and not isinstance(unshrunk, str)
    return {str(name) for name in (unshrunk if several else [unshrunk]) if name is not None}
