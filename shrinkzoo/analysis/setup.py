"""Which posterior was asked for."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shrinkzoo.data.design.encoder import Features
from shrinkzoo.data.design.group_terms import GroupTerm
from shrinkzoo.data.design.sources import recipes_of
from shrinkzoo.data.design.terms import Recipe
from shrinkzoo.errors import InputError
from shrinkzoo.models.base import Model
from shrinkzoo.models.group_effects import GroupEffects
from shrinkzoo.models.layout import Layout, Units
from shrinkzoo.models.likelihoods.base import Encoding, Label, Likelihood
from shrinkzoo.models.priors import BUILT_IN_PRIORS, PRIORS, RESERVED_NAMES, Prior
from shrinkzoo.models.priors.base import is_per_unit


@dataclass(frozen=True)
class PriorRecord:
    """What a fit keeps of its prior, so that it opens without the prior's code."""

    text: str  # resolved
    code: str | None = None  # its `Choice.code`; None if that is not known
    fixed_scale: float = 1.0  # τ, unless it is among the draws
    point_mass: bool = False

    @classmethod
    def of(cls, prior: Prior) -> "PriorRecord":
        return cls(str(prior), prior.code, getattr(prior, "scale", None) or 1.0, prior.point_mass)

    @property
    def name(self) -> str:
        return self.text.partition("(")[0]

    @property
    def is_built_in(self) -> bool:
        """Files that lack the code are from when every built-in name was reserved."""
        return self.name in RESERVED_NAMES if self.code is None else not self.code

    @property
    def is_per_unit(self) -> bool:
        return is_per_unit(self.resolve())

    def recall(self) -> Prior:
        """The prior again. A built-in one and a user's own never stand in for each other."""
        if self.is_built_in:
            return BUILT_IN_PRIORS.resolve(self.text)
        if self.name in BUILT_IN_PRIORS and PRIORS[self.name] is BUILT_IN_PRIORS[self.name]:
            raise InputError(f"Its {self.name!r} is a prior of your own, and not the built-in one.")
        return PRIORS.resolve(self.text)

    def resolve(self) -> Prior | None:
        """None for a user's own prior that is not registered here."""
        try:
            return self.recall()
        except InputError:
            return None


@dataclass(frozen=True)
class Origin:
    """How the training table was given, which commands assume of later ones."""

    outcome: str | None = None  # its name, if it had one
    formula: str | None = None
    bag_column: str | None = None
    offset_column: str | None = None  # that which --offset named; a Series keeps its name under log
    response_columns: dict[str, str] = field(default_factory=dict)  # by --event and --trials
    reading: dict[str, Any] | None = None  # "gaps", "category" and "decimal"


@dataclass(frozen=True)
class Setup:
    model: Model
    likelihood: Likelihood  # resolved, in the units of y
    prior: PriorRecord
    features: Features
    encoding: Encoding  # of the response
    unshrunk: list[str]
    standardize: bool
    likelihood_weight: float
    confidence: float = 1.0  # the factor by which a tempered network's log odds were drawn back
    wide_scales: list[float] = field(default_factory=list)  # the unshrunk inputs' prior sds
    level_scales: list[float] = field(default_factory=list)  # if categories are sum-to-zero coded
    notices: list[str] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)  # reasons to distrust any fit of it
    streamed: int = 0  # the rows on disk, of which the training rows are a weighted sample
    updates: int = 0  # how often it has learned from more rows
    unseen: list[str] = field(default_factory=list)  # columns in which those had new values
    origin: Origin = Origin()
    group_terms: dict[str, GroupTerm] = field(default_factory=dict)  # by their arrays' names
    column_groups: dict[str, list[str]] = field(default_factory=dict)  # inputs that share a scale
    source_columns: list[str] = field(default_factory=list)  # those in the rows' `sources`

    @property
    def outcome(self) -> str:
        """Its name in a sentence."""
        return self.origin.outcome or "y"

    @property
    def predictor_name(self) -> str:
        """What the linear predictor is, with the outcome by its name."""
        name = self.likelihood.predictor_name(self.encoding)
        return name.replace("the outcome", self.origin.outcome or "the outcome")

    @property
    def recipes(self) -> list[Recipe]:
        return recipes_of(self.features, self.group_terms.values())

    @property
    def group_columns(self) -> list[str]:
        """Those of the table that the group-level terms read."""
        return [name for term in self.group_terms.values() for name in term.columns]

    @property
    def label_columns(self) -> list[str]:
        """The grouping factors that are no predictors as well."""
        terms = self.group_terms.values()
        predictors = {name for recipe in self.recipes for name in recipe.columns}
        return [name for term in terms for name in term.factors if name not in predictors]

    @property
    def output_labels(self) -> list[Label | None]:
        return self.likelihood.output_labels(self.encoding)

    @property
    def layout(self) -> Layout:
        names = self.features.names
        return Layout(
            num_inputs=len(names),
            num_outputs=len(self.output_labels),
            unshrunk=tuple(map(names.index, self.unshrunk)),
            ranking=self._ranking(),
            smooths=tuple(smooth.basis for smooth in self.features.smooths),
            group_terms=tuple(
                GroupEffects(name, len(term.levels), len(term.effects), term.correlated)
                for name, term in self.group_terms.items()
            ),
        )

    def scale_owners(self, per_term: bool) -> np.ndarray:
        """For each input, the first of those that share its scale, as a smooth's basis does."""
        terms = self.features.terms
        owners = np.searchsorted(terms, terms) if per_term else np.arange(len(terms))
        for smooth in self.features.smooths:
            owners[list(smooth.basis)] = smooth.basis[0]
        places = {name: place for place, name in enumerate(self.features.names)}
        for names in filter(None, self.column_groups.values()):
            owners[[places[name] for name in names]] = places[names[0]]
        return owners

    def _ranking(self) -> tuple[int, ...]:
        if not self.column_groups:
            return ()
        order = np.argsort(self.scale_owners(per_term=False), kind="stable")
        return tuple(order[~np.isin(self.features.names, self.unshrunk)[order]].tolist())

    @property
    def units(self) -> Units:
        inputs = np.array(self.features.centre), np.array(self.features.scale)
        return Units(*inputs, self.encoding.centre, self.encoding.scale)

    @property
    def has_coefficients(self) -> bool:
        """Whether any weights mean the same in every fit. If not, predictions stand for them."""
        return bool(self.model.terms)
