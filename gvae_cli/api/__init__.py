"""The documented Python interface; see docs/python.md."""

from gvae_cli.api.comparing import compare
from gvae_cli.api.distances import fid
from gvae_cli.api.few_shot import fewshot
from gvae_cli.api.guides import Guidance
from gvae_cli.api.labelling import classify
from gvae_cli.api.model import Model, load
from gvae_cli.api.training import train
from gvae_cli.core import UserError

__all__ = ["Guidance", "Model", "UserError", "classify", "compare", "fewshot", "fid", "load", "train"]
