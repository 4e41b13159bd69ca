"""What the audit at the end of a run said of each dial."""

import json
from dataclasses import asdict

from gvae_cli.core import Results
from gvae_cli.model.trained import Trained
from gvae_cli.render.audit_text import verdicts
from gvae_cli.storage.runs import CHECKPOINT, HELD_OUT


def ungraded(why: str) -> Results:
    return {"grade": None, "reasons": [why], "advice": ""}


def recorded(audit: Results) -> dict[str, Results]:
    found = {name: ungraded(f"The audit passed over it: {why}.") for name, why in audit.get("unaudited", {}).items()}
    return found | {each.dial: asdict(each) for each in verdicts(audit)}


def grades(trained: Trained) -> tuple[dict[str, Results], str]:
    """Each dial's verdict or, where the run has none, the reason."""
    path = trained.path.with_name(HELD_OUT)
    if not trained.header.finished:  # Any file that is there tells of an earlier end.
        why = "the run is unfinished"
    elif trained.path.name != CHECKPOINT or not path.is_file():
        why = "this checkpoint is not with its run's heldout.json"
    else:
        try:
            return recorded(json.loads(path.read_bytes())["audit"]), ""
        except KeyError:
            why = "the run's heldout.json holds no audit"
        except (OSError, ValueError, TypeError, AttributeError):
            why = "the run's heldout.json can't be read"
    return {}, f"No dial has a verdict, as {why}. To learn which of them work, run gvae eval."
