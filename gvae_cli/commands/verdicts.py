"""The verdicts that end `train` and `eval`."""

from typing import Any

from gvae_cli.commands.console import say, say_table


def say_verdicts(audit: dict[str, Any]) -> None:
    from gvae_cli.render.audit_text import basis, verdicts

    if found := verdicts(audit):
        for each in found:
            say_table(f"Dial {each.dial}: {each.grade}", ("",), [(each.explained,)])
        say(basis(audit))
    for name, why in audit.get("unaudited", {}).items():
        say(f"No verdict on {name}: {why}.")
