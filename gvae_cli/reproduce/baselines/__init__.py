"""Models that the paper compares with, but that are not autoencoders, and so have no checkpoint."""

from gvae_cli.reproduce.baselines.acgan import AcGan
from gvae_cli.reproduce.baselines.base import Baseline
from gvae_cli.reproduce.baselines.classifier import Classifier
from gvae_cli.reproduce.baselines.closed_form import Pca, RawPixels

BASELINES: dict[str, type[Baseline]] = {"ac-gan": AcGan, "classifier": Classifier, "pca": Pca, "pixels": RawPixels}
