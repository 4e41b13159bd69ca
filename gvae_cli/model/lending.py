"""The encoder and the decoder, as a step lends them to its parts."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.modules.batchnorm import _BatchNorm

from gvae_cli.core import Backbone, DecoderInput, ModelLatents, Posterior, Reconstruction, Step


@contextmanager
def switched_off(modules: list[nn.Module], flag: str) -> Iterator[None]:
    were_on = [each for each in modules if getattr(each, flag)]
    for each in were_on:
        setattr(each, flag, False)
    try:
        yield
    finally:
        for each in were_on:
            setattr(each, flag, True)


class Encoding(nn.Module):
    """A backbone's encoder as a module's `forward`, which is all that can be run under other weights."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, x: Tensor) -> Posterior:
        return self.backbone.encode(x)


class Lent:
    """The `Networks` of one step. They run in the backbone's precision, whoever calls them."""

    def __init__(
        self,
        encoding: Encoding,
        shown: Callable[[ModelLatents], DecoderInput],
        precision: Callable[[Tensor], AbstractContextManager[object]],
        decoding: Step,
    ) -> None:
        self.encoding, self.backbone = encoding, encoding.backbone
        self.shown, self.precision, self.decoding = shown, precision, decoding
        self.decoded: Reconstruction | None = None

    def encode(self, x: Tensor, frozen: bool) -> Posterior:
        with self.precision(x):
            if not frozen:
                return self.backbone.encode(x[:, None])
            weights = {name: each.detach() for name, each in self.encoding.named_parameters()}
            with switched_off(list(self.backbone.modules()), "training"):
                return functional_call(self.encoding, weights, (x[:, None],))

    def decode(self, z: ModelLatents) -> Tensor:
        """In the reconstruction's batch, if it can.

        A batch of its own gets its own batch-norm statistics, by which a decoder learns to tell the two apart. It must
        then at least leave the running statistics alone.
        """
        with self.precision(z):
            shown = self.shown(z)
            if self.decoded is None and (both := self.backbone.reconstruct_beside(self.decoding, shown)):
                self.decoded, images = both
                return images
            norms: list[nn.Module] = [each for each in self.backbone.modules() if isinstance(each, _BatchNorm)]
            with switched_off(norms, "track_running_stats"):
                return self.backbone.decode(shown)

    def reconstruction(self) -> Reconstruction:
        if self.decoded is None:
            with self.precision(self.decoding.z):
                self.decoded = self.backbone.reconstruct(self.decoding)
        return self.decoded
