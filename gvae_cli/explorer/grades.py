"""What the audit at the end of a run said of each dial."""

from dataclasses import asdict

from gvae_cli.core import Results
from gvae_cli.model.trained import Trained
from gvae_cli.render.audit_text import verdicts
from gvae_cli.storage.runs import HELD_OUT, ending_of


def ungraded(why: str) -> Results:
    return {"grade": None, "reasons": [why], "advice": ""}


def recorded(audit: Results) -> dict[str, Results]:
    found = {name: ungraded(f"The audit passed over it: {why}.") for name, why in audit.get("unaudited", {}).items()}
    return found | {each.dial: asdict(each) for each in verdicts(audit)}


def grades(trained: Trained) -> tuple[dict[str, Results], str]:
    """Each dial's verdict or, where the run has none, the reason."""
    if ending := ending_of(trained.path, trained.header):
        return recorded(ending["audit"]), ""
    why = f"no {HELD_OUT} beside it holds this model's audit" if trained.header.finished else "the run is unfinished"
    return {}, f"No dial has a verdict, as {why}. To learn which of them work, run gvae eval."
