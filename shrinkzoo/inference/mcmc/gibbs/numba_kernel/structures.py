"""What the host and the compiled sweep hand to one another: arrays and numbers of fixed types."""

from typing import NamedTuple

import numpy as np

# The global variables, on the real line: the logs of the likelihood's parameter, of τ and of the
# slab's sd, and the log odds of inclusion.
PARAMETER, SCALE, SLAB, ODDS = range(4)
NUM_GLOBALS = 4

NORMAL, STUDENT_T, LOGISTIC, NEGATIVE_BINOMIAL = range(4)

# A table has its nodes at centre + UNIT · sinh(STEP · i), for i from −HALF to HALF.
UNIT = 0.05
STEP = 0.004
HALF = 2048

# The Metropolis moves that have a step size. The first four are of one global variable each.
PINNED_SCALE, GROWTH, COLLAPSED_NOISE, COLLAPSED_SCALE, LEAPFROG = range(4, 9)
NUM_MOVES = 9


class Data(NamedTuple):
    columns: np.ndarray  # (columns, rows): the shrunk ones, and then those under a wide prior
    num_shrunk: int
    response: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    total_weight: float  # of the real rows, for which fewer may stand
    family: int
    df: float  # of a Student-t


class GlobalLaw(NamedTuple):
    """Independent global variables, except that τ may be in proportion to the noise sd."""

    learned: np.ndarray
    centres: np.ndarray
    log_densities: np.ndarray  # (variables, nodes); for τ, of log τ − noise_power · log σ
    noise_power: float


class LocalLaw(NamedTuple):
    """The law of log λ. A coefficient's prior precision is 1/(τλ)² + 1/slab²."""

    varies: bool  # otherwise λ is 1
    centre: float
    log_density: np.ndarray
    cumulative: np.ndarray  # probabilities, at which λ² has the quantiles `squares`
    squares: np.ndarray
    guide: np.ndarray  # where to start looking in `cumulative`, for evenly spaced probabilities


class State(NamedTuple):
    """One chain. Arrays lead with an axis of outputs, and the sweep changes them in place."""

    coefficients: np.ndarray
    variances: np.ndarray  # (τλ)², before any slab bounds them; zero if excluded
    predictor: np.ndarray  # without the offset
    globals: np.ndarray
    steps: np.ndarray  # of the Metropolis moves, with their directions as signs


class Tally(NamedTuple):
    """Sums over a chain's sweeps in warm-up."""

    active: np.ndarray  # (outputs, columns)
    curvature: np.ndarray  # (outputs, rows), of the log likelihood


class Tuning(NamedTuple):
    """Where a sweep spends its effort. It is fixed after warm-up, and any value is exact."""

    cuts: np.ndarray  # (outputs, columns): the variance above which a column is active
    chances: np.ndarray  # likewise: that an inactive column joins the block
    active_chance: float  # that an active one does
    least_visits: float  # the least chance that the scan visits an excluded column
    curvature: np.ndarray  # (outputs, rows)
    rounds: int  # of updates within the block


class Modes(NamedTuple):
    """Places between which a chain may jump. There may be none."""

    globals: np.ndarray  # (modes, variables)
    variances: np.ndarray  # (modes, outputs, columns); NaN where a jump leaves λ alone


class Record(NamedTuple):
    """What a chunk of steps leaves, with a leading axis of steps."""

    coefficients: np.ndarray
    sds: np.ndarray  # the prior's, of the shrunk coefficients
    globals: np.ndarray
    spoiled: np.ndarray  # whether rounding prevented an update
