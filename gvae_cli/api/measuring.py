"""What `eval` measures and writes."""

from collections.abc import Sequence
from pathlib import Path

from gvae_cli.api.datasets import Tables, data_for, say_what_is_scored
from gvae_cli.api.outputs import outputs_for
from gvae_cli.core import Results
from gvae_cli.data.files import check_suffix
from gvae_cli.model.trained import Trained
from gvae_cli.render import audit_text, findings
from gvae_cli.render.display import Findings


def as_findings(result: Results) -> Findings:
    audit = result.get("audit", {})
    dials = (table for name in audit.get("dials", ()) for table in audit_text.dial_tables(name, audit))
    return Findings(
        result, [*findings.tables(result), *dials, *audit_text.shared_tables(audit), *audit_text.said(audit)]
    )


def evaluate(
    trained: Trained, source: str | None, labels: Tables, metrics: Sequence[str], report: Path | None, force: bool
) -> Findings:
    from gvae_cli.evaluation.suite import Suite, wanted_metrics  # scikit-learn is slow to import.

    wanted, tables = wanted_metrics(metrics), [labels] if isinstance(labels, str | Path) else labels or []
    if report:
        check_suffix(report, ".html")
    (outputs := outputs_for(trained, [source, *tables], force)).check(filter(None, [report]))
    data = data_for(trained, source, labels)
    say_what_is_scored(trained, data)
    result = Suite(trained, data).run(wanted)
    if report:
        from gvae_cli.render.report import write_report  # So is matplotlib.

        with outputs.writing(report):
            write_report(report, trained, data, result)
    return as_findings(result)
