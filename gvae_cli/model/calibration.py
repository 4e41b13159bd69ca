"""Turns a class dial's latents into probabilities that mean what they say, by Platt's method."""

import torch
from torch import Tensor
from torch.nn import functional as F

from gvae_cli.core import Attribute, Dial

FEWEST, DOUBT = 5, 0.5
"""The second is the standard deviation of the prior on each class's bias."""


@torch.enable_grad()
def calibrated(dial: Dial, attribute: Attribute, slots: Tensor, labels: Tensor) -> Dial:
    """One slope, and a bias for each class, from examples that training did not fit: [N, slots] and [N].

    Training counts every class alike, so the biases start at the classes' shares. The labels are smoothed by
    Jeffreys' prior, so that N right answers still leave a doubt of about one in 2N.
    """
    if (count := int((known := ~labels.isnan()).sum())) < FEWEST or not slots.isfinite().all():
        return dial
    scores, shares = dial.scores(slots[known].double()), torch.tensor(attribute.counts).double().log()
    spread, learned = scores.std().clamp(min=1e-6), torch.zeros(1 + len(shares), dtype=torch.double, requires_grad=True)
    optimiser = torch.optim.LBFGS([learned], max_iter=100, line_search_fn="strong_wolfe")
    smoothing = len(shares) / (len(shares) - 1) / (2 * count + 2)

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = learned[0].exp() * scores / spread + shares + learned[1:]
        total = F.cross_entropy(logits, labels[known].long(), reduction="sum", label_smoothing=smoothing)
        total = total + (learned[1:] / DOUBT).square().sum() / 2 + learned[0].square() / 18
        total.backward()
        return total

    optimiser.step(loss)
    biases = (shares + learned[1:]).log_softmax(0)
    return dial.model_copy(update={"odds": ((learned[0].exp() / spread).item(), *biases.tolist())})
