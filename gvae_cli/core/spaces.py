"""The three spaces that latents live in. Each is [N, D], and guided slots have the same place in all three.

The encoder gives model latents, and `Guide.shown` turns them into decoder input. `Guide.exported` turns them into
exported latents, and `Guide.imported` turns those back.
"""

from typing import Annotated

from torch import Tensor

ModelLatents = Annotated[Tensor, "model"]
"""What the encoder gives. The prior, the objective and the guides' losses are stated here."""

DecoderInput = Annotated[Tensor, "decoder"]
"""What the decoder takes: class slots saturated and, in a loss, true labels or poses in place of the encoder's."""

ExportedLatents = Annotated[Tensor, "exported"]
"""What users get and give, in every command: model latents after an invertible change, such as erasure."""
