"""Prints the figures that both `train` and `eval` give."""

from typing import Any

from gvae_cli.commands.console import say, say_table


def say_held_out(figures: dict[str, Any]) -> None:
    if not figures["images"]:
        say("Too few images are held out to measure the model.")
        return
    rows = [
        (
            "-ELBO",
            f"{figures['neg_elbo']:.2f} nats (reconstruction {figures['reconstruction']:.2f}, KL {figures['kl']:.2f})",
        ),
        ("squared error", f"{figures['squared_error']:.4f} a value"),
        ("active latents", figures["active_latents"]),
    ]
    for name, scores in figures["dials"].items():
        if "accuracy" in scores:
            rows.append(
                (
                    name,
                    f"{scores['accuracy']:.1%} right from its own latents ({scores['balanced_accuracy']:.1%} balanced)",
                )
            )
        elif "r2" in scores:
            rows.append((name, f"R² {scores['r2']:.3f} from its own latent"))
    say_table(f"Held out ({figures['images']:,} images)", ("", ""), rows)
