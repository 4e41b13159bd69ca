"""The baselines that take no training steps."""

import torch
from sklearn.decomposition import PCA
from torch import Tensor

from gvae_cli.config.plan import Plan
from gvae_cli.evaluation.fewshot import Pixels
from gvae_cli.reproduce.baselines.base import Baseline, BaselineConfig

PCA_IMAGES = 10_000


class RawPixels(Pixels, Baseline):
    learns = False


class Pca(Baseline):
    learns = False

    def __init__(self, config: BaselineConfig, plan: Plan) -> None:
        super().__init__(config, plan)
        self.shape = plan.spec.shape
        examples = plan.data.examples(plan.data.pick("train", PCA_IMAGES))
        self.pca = PCA(plan.config.latent_dim, whiten=True, random_state=0).fit(examples.flatten(1).numpy())

    def sketch(self, z: Tensor) -> Tensor:
        return torch.from_numpy(self.pca.inverse_transform(z.numpy())).view(-1, *self.shape)
