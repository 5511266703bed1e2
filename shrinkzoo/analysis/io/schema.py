"""The JSON record of a saved fit, in the newest format. docs/saved-fits.md describes the file.

These types are the format. They owe nothing to the classes that hold a fit in memory, which
`records` converts to and from them. A change here takes a new version, a step in `migrations`, and
new files in tests/release/saved.
"""

from typing import Any, NotRequired, TypedDict

FORMAT_VERSION = 9


class Category(TypedDict):
    levels: list[str]
    shares: list[float]  # of the training rows
    reference: int  # the level that has no indicator of its own


class Imputer(TypedDict):
    """A regression of each standardized input on some others. Each list has an entry per input."""

    columns: list[str]
    levels: list[str | None]  # that an input is the indicator of
    centre: list[float]
    scale: list[float]
    lowest: list[float]
    highest: list[float]
    parents: list[list[int]]
    slopes: list[list[float]]
    intercepts: list[float]
    variances: list[float]


class Cells(TypedDict):
    factors: dict[str, str]  # of an interaction that has empty cells, as in a term
    seen: list[list[float]]  # the combinations that occurred: positions of levels, or numbers


class Recipe(TypedDict):
    # Each term maps its factors to roles: "number", "expression", "gap", "levels" or "contrasts".
    terms: list[dict[str, str]]
    means: dict[str, float]  # of the columns of numbers
    categories: dict[str, Category]
    expressions: dict[str, dict[str, Any]]  # what each has learned
    strict: bool  # whether a missing value is an error
    imputer: Imputer | None  # without one, the means and shares fill missing values
    cells: list[Cells]


class Features(TypedDict):
    columns: list[str]  # all that were given
    named: bool  # whether their names were the user's
    recipe: Recipe
    kept: list[int]  # which of the recipe's results are inputs
    names: list[str]  # of the inputs
    terms: list[int]  # the recipe's term behind each
    centre: list[float]
    scale: list[float]
    constants: dict[str, list[str]]  # the value of each constant column


class GroupTerm(TypedDict):
    factors: list[str]  # the columns whose combinations are the groups
    levels: list[list[str]]  # each has a text for each factor
    intercept: bool
    slopes: Features | None
    correlated: bool


class Outcome(TypedDict):
    labels: list[str | int | float] | None
    centre: float  # the predictor is centre + scale · the model's output
    scale: float


class Setup(TypedDict):
    model: str  # like the next two: resolved, as text that `fit` accepts
    likelihood: str
    prior: str
    prior_code: str | None  # what tells a user's own prior from another with the same text
    fixed_scale: float  # τ, unless it is among the draws
    point_mass: bool
    features: Features
    outcome: Outcome
    size: float  # of the standardized outcome
    baseline: float  # the centre of the intercept's prior
    unshrunk: list[str]
    wide_scales: list[float]  # their prior sds
    level_scales: list[float]  # of the inputs in sum-to-zero coding, if the prior is on those
    standardize: bool
    likelihood_weight: float
    confidence: float  # the factor by which tempered log odds were drawn back
    notices: list[str]
    caveats: list[str]
    streamed: int  # the rows on disk, or 0
    updates: int
    unseen: list[str]  # columns in which updates had new values
    group_terms: dict[str, GroupTerm]  # by the names of their arrays
    column_groups: dict[str, list[str]]  # inputs that share a scale
    response: list[str]  # its columns: "y", and perhaps "events" or "trials"
    response_columns: dict[str, str]  # the names that those had in a file
    source_columns: list[str]  # of the table, which the array "sources" holds
    outcome_name: str | None
    formula: str | None  # as it was written
    bag_column: str | None
    offset_column: str | None
    reading: dict[str, Any] | None  # "gaps", "category" and "decimal"


class Checks(TypedDict):
    converged: bool
    problems: list[str]
    steps: int
    draws: int
    r_hat: float | None
    ess: float | None
    divergences: int | None
    chains: int | None
    chain_method: str | None
    k_hat: float | None
    ess_tail: float | None
    discrepancy: float | None


class Run(TypedDict):
    checks: Checks  # the method's own
    sampled: bool  # Markov chains on the posterior itself
    exact: bool  # independent draws from it
    precedence: int  # among reference posteriors, lowest first
    point: bool
    separate: bool  # whether chains or members each number a network's units anew
    mixture: bool  # whether all those members are pruned, counted and exported
    has_sds: bool
    loss: list[list[float]]  # step, mean loss


class Pruning(TypedDict):
    rule: str
    num_parameters: int


class Provenance(TypedDict):
    method: str
    seed: int
    device: str
    seconds: float
    version: str | None  # of the shrinkzoo that fitted it
    run: Run
    pruning: Pruning | None


class Record(TypedDict):
    format_version: int
    shrinkzoo_version: str  # of the one that saved it
    setup: Setup
    provenance: Provenance
    module_outputs: NotRequired[list[list[float]]]  # by which a Flax module is known again
    checksum: NotRequired[int]  # of all the rest, and so the last to be added
