"""Whether the model fits the data: all the checks that apply to a fit, as one table."""

import pandas as pd

from shrinkzoo.analysis.checking.calibration import check_calibration
from shrinkzoo.analysis.checking.counts import check_overdispersion, check_zeros
from shrinkzoo.analysis.checking.curvature import check_curvature
from shrinkzoo.analysis.checking.distribution import check_distribution
from shrinkzoo.analysis.checking.findings import Finding
from shrinkzoo.analysis.checking.hazards import check_hazards
from shrinkzoo.analysis.checking.influence import check_influence
from shrinkzoo.analysis.checking.predictors import Predictors
from shrinkzoo.analysis.checking.residuals import Residuals
from shrinkzoo.analysis.checking.sample import Sample
from shrinkzoo.analysis.result import FitResult, once_per_result

_FEW_ROWS = 30
_ROOT_CAUSES = ("curvature", "proportional hazards")  # each can make the other checks fail


def check_model(result: FitResult) -> pd.DataFrame:
    """A row for each check that applies: whether it `passed`, and the `detail` of what it found."""
    found = findings(result)
    cause = next((name for name in _ROOT_CAUSES if name in found and not found[name].passed), None)
    details = [
        _detail(finding, None if name == cause else cause) for name, finding in found.items()
    ]
    return pd.DataFrame(
        {"passed": [finding.passed for finding in found.values()], "detail": details},
        index=pd.Index(list(found), name="check"),
    )


@once_per_result
def findings(result: FitResult) -> dict[str, Finding]:
    residuals = typical_residuals(result)
    everything = Sample.everything(result)
    predictors = Predictors.of(residuals)
    is_all = residuals.sample.has_same_rows(everything)
    found = {
        "predictive distribution": check_distribution(residuals),
        "calibration": check_calibration(residuals, predictors),
        "overdispersion": check_overdispersion(residuals),
        "excess zeros": check_zeros(residuals),
        "curvature": check_curvature(residuals, predictors),
        "influential rows": check_influence(
            residuals if is_all else Residuals.of(result, everything)
        ),
        "proportional hazards": check_hazards(residuals, predictors),
    }
    caveat = _caveat(residuals)
    return {
        name: finding._replace(figure=finding.figure + caveat * finding.passed)
        for name, finding in found.items()
        if finding
    }


def typical_residuals(result: FitResult) -> Residuals:
    """They are too large to be kept with each result."""
    return Residuals.of(result, Sample.typical(result))


def _caveat(residuals: Residuals) -> str:
    """Why a pass may mean little."""
    if residuals.sample.size < _FEW_ROWS:
        return " So few rows can show only a gross fault."
    return "" if residuals.is_fair else " The training rows may flatter this fit."


def _detail(finding: Finding, cause: str | None) -> str:
    if finding.passed:
        return finding.figure
    if cause:
        return f"{finding.figure} If that remains once {cause!r} passes, try {finding.remedy}."
    return f"{finding.figure} Try {finding.remedy}."
