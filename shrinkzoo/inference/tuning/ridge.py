"""Choosing a ridge precision ψ from the training rows (thesis 1.7.1).

Cross-validation and the L-curve see only the penalty λ = ψσ². A learned noise σ is then set to its
best value at that penalty.
"""

from typing import NamedTuple

import numpy as np

from shrinkzoo.errors import InputError
from shrinkzoo.inference.gaussian.evidence import Spectrum, noise_law
from shrinkzoo.inference.gaussian.linalg import weighted_table
from shrinkzoo.inference.tuning.validation import MIN_ROWS, can_validate, split_rows
from shrinkzoo.models.joint import Target
from shrinkzoo.models.priors.base import SdLaw

_FOLDS = 10
_MARGIN = 1e3  # by which the penalties reach past the squared singular values
_PENALTIES = 400


class Path(NamedTuple):
    """Ridge solutions for any penalty, with the wide columns left free."""

    singular: np.ndarray
    axes: np.ndarray  # (singular values, shrunk weights)
    along: np.ndarray  # of y
    off: float  # the misfit without a penalty
    free: np.ndarray  # the regression of the shrunk columns and y on the wide ones

    @classmethod
    def of(cls, table: np.ndarray, count: int) -> "Path":
        """From weighted rows of `count` shrunk columns, the wide ones, and y."""
        wide = table[:, count:-1]
        rest = table[:, [*range(count), -1]]
        free = np.linalg.lstsq(wide, rest)[0]
        rest = rest - wide @ free
        left, singular, axes = np.linalg.svd(rest[:, :-1], full_matrices=False)
        real = singular > 1e-10 * singular[0]
        along = rest[:, -1] @ left[:, real]
        off = np.sum((rest[:, -1] - left[:, real] @ along) ** 2)
        return cls(singular[real], axes[real], along, off, free)

    def solutions(self, penalties: np.ndarray) -> np.ndarray:
        """Of shape (singular values, penalties), on the axes."""
        return (self.singular * self.along)[:, None] / (self.singular[:, None] ** 2 + penalties)

    def misfit(self, table: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        count = self.axes.shape[1]
        rest = table[:, [*range(count), -1]] - table[:, count:-1] @ self.free
        predicted = rest[:, :-1] @ self.axes.T @ self.solutions(penalties)
        return np.sum((rest[:, -1:] - predicted) ** 2, axis=0)

    def bend(self, penalties: np.ndarray) -> np.ndarray:
        """The curvature of log ‖θ‖² against log ‖residual‖² (Hansen & O'Leary 1993)."""
        squares = self.solutions(penalties) ** 2
        size = squares.sum(0)
        misfit = self.off + np.sum(squares * (penalties / self.singular[:, None]) ** 2, axis=0)
        fall = 2 * np.sum(squares / (self.singular[:, None] ** 2 + penalties), axis=0)
        bent = size * misfit - penalties * fall * (misfit + penalties * size)
        return size * misfit * bent / fall / ((penalties * size) ** 2 + misfit**2) ** 1.5


def choose_precision(target: Target, rule: str) -> tuple[float, str]:
    """ψ in the target's units, and a notice."""
    noise = noise_law(target)
    if noise is None or not target.shrunk_shapes:
        raise InputError(
            f"Choosing a precision by {rule} needs a linear model with the normal likelihood and "
            "a shrunk predictor. Use plain ridge, which learns it under a hyperprior."
        )
    if not can_validate(target):
        raise InputError(f"Choosing a precision by {rule} needs {MIN_ROWS} rows. Use plain ridge.")
    count = len(target.layout.shrunk)
    table = weighted_table(target)
    path = Path.of(table, count)
    spectrum = Spectrum.of(target)
    ends = path.singular[-1] ** 2 / _MARGIN, path.singular[0] ** 2 * _MARGIN
    penalties = np.geomspace(*ends, _PENALTIES)

    def precision_at(penalty: float) -> float:
        if not callable(noise):
            return penalty / noise**2
        least = spectrum.profile(-np.log([penalty]) / 2).least[0]
        return penalty * max(spectrum.rows - len(path.free), 1) / least

    if rule == "evidence":
        low, high = np.log([precision_at(end) for end in ends])
        return _best_evidence(spectrum, noise, np.linspace(low - 20, high, 40))
    if rule == "l-curve":
        losses = -path.bend(penalties)
        if losses.min() >= 0:
            raise InputError(
                "The L-curve of these rows has no corner. Choose the precision by evidence or "
                "cross-validation."
            )
    else:
        misfits = [
            Path.of(np.delete(table, held, axis=0), count).misfit(table[held], penalties)
            for held in split_rows(target.likelihood, target.rows, _FOLDS)
        ]
        losses = np.sum(misfits, axis=0)
    best = int(np.argmin(losses))
    precision = precision_at(penalties[best])
    return precision, _notice(precision, rule, best, len(losses))


def _best_evidence(spectrum: Spectrum, noise: SdLaw, logs: np.ndarray) -> tuple[float, str]:
    from scipy.optimize import minimize_scalar

    def loss(log_precision: float) -> float:
        return -spectrum.log_evidence(np.exp(-log_precision / 2), noise)

    best = int(np.argmin([*map(loss, logs)]))
    bounds = logs[max(best - 1, 0)], logs[min(best + 1, len(logs) - 1)]
    precision = float(np.exp(minimize_scalar(loss, bounds=bounds).x))
    return precision, _notice(precision, "evidence", best, len(logs))


def _notice(precision: float, rule: str, best: int, count: int) -> str:
    edge = {
        0: " That is the least that was tried, and hardly shrinks.",
        count - 1: " That is the most that was tried, and leaves no signal.",
    }
    return (
        f"Set the ridge precision to {precision:.4g} by {rule}.{edge.get(best, '')} Intervals, "
        "scores and the evidence leave out the uncertainty about it; plain ridge includes that."
    )
