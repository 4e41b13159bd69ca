from .backbone import Backbone, BackboneConfig, SimpleBackbone, SimpleConfig
from .dial import Dial
from .errors import UserError, did_you_mean
from .frozen import Frozen
from .layers import GaussianHead
from .parts import Adversary, Guide, Layout, Objective, Part
from .spaces import DecoderInput, ExportedLatents, ModelLatents
from .spec import Attribute, Config, DataSpec, Recipe, Results, Settings, Words
from .step import Alignment, Batch, Posterior, Reconstruction, Step, Terms, add_terms
from .warping import POSES, pose_matrix, warp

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
