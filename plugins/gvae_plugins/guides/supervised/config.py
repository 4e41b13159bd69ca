"""The supervised guide's settings."""

from typing import Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from gvae_cli.core import Config, Words


class SupervisedConfig(Config):
    weight: NonNegativeFloat = 10.0
    """The weight of excitation. Under `fast` it grows with the channels, and with examples above 1,024 values."""
    teach: bool = True
    """Whether the decoder is shown the true labels in training. Off with the `mlp` head, or without `saturate`."""
    film: bool = True
    """With `teach`: whether the attributes scale and shift every layer of the decoder, if the backbone allows it."""
    read_back: NonNegativeFloat = 0.02
    """With `teach`: the weight of read-back, as a share of `weight`. More draws artefacts on photographs."""
    follow: bool = False
    """With `teach`: whether an edit also moves the unguided latents, by their regression on all the attributes."""
    level: PositiveFloat = 1.0
    """With `teach`: how far from 0 a binary dial is set. Further is plainer, and has more side effects."""
    head: Literal["linear", "mlp"] = "linear"
    """The classifier on a guided latent."""
    gain: PositiveFloat = 3.0
    """The linear head's logit for each unit of a latent."""
    saturate: bool = True
    """Whether the decoder sees a categorical attribute's class probabilities, in place of its raw slots."""
    balance: bool = True
    """Whether each class counts equally, however rare it is."""
    embedding_dim: PositiveInt = 16
    """The latents shared by the classes of an attribute that has too many for a slot each."""
    mixup: bool = False
    """Whether the classifier of those shared latents trains with Mixup."""
    episodic: NonNegativeFloat = 0.0
    """The weight of episodic excitation, which needs a backbone that takes sets."""
    pairs: bool = False
    """Whether episodic excitation compares each image with single others, as one shot does, and not with means."""
    sharpness: PositiveFloat = 8.0
    """The episodic logit for each unit of mean squared distance."""
    inhibition: Words = ("erasure",)
    """`none`; or `erasure`, an adversary (`reversed` or `confusion`), or both."""
    inhibited: Literal["unguided", "rest"] = "unguided"
    """The latents that an adversary attacks. The paper's `rest` takes in the other attributes' own."""
    inhibition_weight: NonNegativeFloat = 10.0
    """The weight of the adversarial form."""
    adversary_width: PositiveInt = 128
    """Units in each of the adversary's layers."""
    restraint: NonNegativeFloat = 0.1
    """Erasure's price on moving the exported latents with an attribute. Higher leaks more."""

    @model_validator(mode="after")
    def teachable(self) -> Self:
        if self.teach and (self.head == "mlp" or not self.saturate):
            if "teach" in self.model_fields_set:
                raise ValueError("teach needs head=linear and saturate=true")
            self.__dict__["teach"] = False
        return self

    @field_validator("inhibition")
    @classmethod
    def known_forms(cls, forms: tuple[str, ...]) -> tuple[str, ...]:
        if forms in (("none",), ("off",), ("False",)):
            return ()
        if not set(forms) <= {"erasure", "reversed", "confusion"} or {"reversed", "confusion"} <= set(forms):
            raise ValueError("give none; or erasure, one of reversed and confusion, or both joined by a comma")
        return forms
