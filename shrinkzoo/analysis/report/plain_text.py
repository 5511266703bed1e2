"""The top of the report, for a terminal."""

from shrinkzoo.analysis.checking.checks import check_model
from shrinkzoo.analysis.comparison.assessment import Assessment
from shrinkzoo.analysis.report.estimates import Scale, describe
from shrinkzoo.analysis.report.findings import write_findings
from shrinkzoo.analysis.report.sensitivity import write_sensitivity
from shrinkzoo.analysis.report.verdicts import witnesses


def in_plain_text(items: list[Assessment]) -> list[list[str]]:
    """Paragraphs: the findings, their sizes, their sensitivity, and the model checks."""
    lead = witnesses(items)[0]
    scale = Scale.of(lead.result)
    sizes = [
        f"  {finding.subject}, {estimate.comparison}: {estimate.size}"
        for finding, _, estimates in describe(lead)
        for estimate in estimates
    ]
    interval = "" if lead.result.run.point else ", with a 90% credible interval"
    heading = f"In {lead.label}, the {scale.measure} for the {scale.quantity}{interval}:"
    checks = check_model(lead.result)
    failures = [
        f"The model of {lead.label} does not fit the data ({name}). {detail}"
        for name, detail in checks["detail"][~checks["passed"]].items()
    ]
    passed = [f"The model of {lead.label} passes its checks against the data."] * bool(len(checks))
    return [
        write_findings(items),
        sizes and [heading, *sizes],
        write_sensitivity(items),
        failures or passed,
    ]
