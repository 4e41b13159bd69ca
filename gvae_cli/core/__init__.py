"""Everything that a backbone, objective or guide may import."""

from gvae_cli.core.backbone import Backbone, BackboneConfig, SimpleBackbone, SimpleConfig
from gvae_cli.core.dial import Dial
from gvae_cli.core.errors import UserError, did_you_mean
from gvae_cli.core.frozen import Frozen
from gvae_cli.core.layers import GaussianHead
from gvae_cli.core.parts import Adversary, Guide, Layout, Objective, Part
from gvae_cli.core.spaces import DecoderInput, ExportedLatents, ModelLatents
from gvae_cli.core.spec import Attribute, Config, DataSpec, Recipe, Results, Settings, Words
from gvae_cli.core.step import Alignment, Batch, Posterior, Reconstruction, Step, Terms, add_terms
from gvae_cli.core.warp import POSES, pose_matrix, warp

__all__ = [
    "POSES",
    "Adversary",
    "Alignment",
    "Attribute",
    "Backbone",
    "BackboneConfig",
    "Batch",
    "Config",
    "DataSpec",
    "DecoderInput",
    "Dial",
    "ExportedLatents",
    "Frozen",
    "GaussianHead",
    "Guide",
    "Layout",
    "ModelLatents",
    "Objective",
    "Part",
    "Posterior",
    "Recipe",
    "Reconstruction",
    "Results",
    "Settings",
    "SimpleBackbone",
    "SimpleConfig",
    "Step",
    "Terms",
    "UserError",
    "Words",
    "add_terms",
    "did_you_mean",
    "pose_matrix",
    "warp",
]
