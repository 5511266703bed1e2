"""Whether the model fits the data: all the checks that apply to a fit, as one table."""

import pandas as pd

from shrinkzoo.analysis.checking.calibration import check_calibration
from shrinkzoo.analysis.checking.counts import check_overdispersion, check_zeros
from shrinkzoo.analysis.checking.curvature import check_curvature
from shrinkzoo.analysis.checking.distribution import check_distribution
from shrinkzoo.analysis.checking.findings import CheckResult
from shrinkzoo.analysis.checking.hazards import check_hazards
from shrinkzoo.analysis.checking.influence import check_influence
from shrinkzoo.analysis.checking.predictors import Predictors
from shrinkzoo.analysis.checking.residuals import Residuals
from shrinkzoo.analysis.checking.sample import CheckedRows
from shrinkzoo.analysis.result import FitResult, once_per_result

_FEW_ROWS = 30
_CAUSES = (  # of other failures, in the order in which to mend them
    "influential rows",
    "predictive distribution",
    "curvature",
    "proportional hazards",
    "overdispersion",
)


def check_model(result: FitResult) -> pd.DataFrame:
    """A row for each check that applies: whether it `passed`, and the `detail` of what it found."""
    found = findings(result)
    cause = next((name for name in _CAUSES if name in found and found[name].is_root), None)
    details = [_detail(finding, cause, found) for finding in found.values()]
    return pd.DataFrame(
        {"passed": [finding.passed for finding in found.values()], "detail": details},
        index=pd.Index(list(found), name="check"),
    )


@once_per_result
def findings(result: FitResult) -> dict[str, CheckResult]:
    residuals = typical_residuals(result)
    everything = CheckedRows.everything(result)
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
    return {name: _qualified(x, name, residuals) for name, x in found.items() if x}


def typical_residuals(result: FitResult) -> Residuals:
    """They are too large to be kept with each result."""
    return Residuals.of(result, CheckedRows.typical(result))


def _qualified(finding: CheckResult, name: str, residuals: Residuals) -> CheckResult:
    """With the reason, if there is one, why a pass may mean little."""
    if not finding.passed:
        return finding
    caveat = ""
    if residuals.sample.size < _FEW_ROWS:
        caveat = " So few rows can show only a gross fault."
    elif not residuals.is_fair:
        caveat = " The training rows may flatter this fit."
    elif not residuals.sample.is_whole and name != "influential rows":
        caveat = " Rows with missing values are left out."
    return finding._replace(figure=finding.figure + caveat)


def _detail(finding: CheckResult, cause: str | None, found: dict[str, CheckResult]) -> str:
    if finding.passed:
        return finding.figure
    if cause and found[cause].remedy != finding.remedy:
        return f"{finding.figure} If that remains once {cause!r} passes, try {finding.remedy}."
    return f"{finding.figure} Try {finding.remedy}."
