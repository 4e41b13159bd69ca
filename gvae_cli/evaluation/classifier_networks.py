"""The attribute classifier's networks. Those for images start with a layer that may shrink them."""

import math
from itertools import pairwise

import torch
from torch import nn

from gvae_cli.core import DataSpec
from gvae_cli.core.gaps import Standardiser
from gvae_cli.core.layers import perceptron
from gvae_cli.data.dataset import Dataset

RESNET = "resnet10t"
LARGEST = 96
"""Images with a longer side are shrunk first."""


def mlp(data: Dataset, outputs: int) -> nn.Sequential:
    shape, preprocess = data.preprocess.shape, data.preprocess
    first = Standardiser(DataSpec(shape=shape, size=0, signal=preprocess.signal, words=preprocess.words))
    first.fit(data.examples(data.pick("train", 2000)))
    return nn.Sequential(first, *perceptron(2 * shape[0], 256, 2), nn.Dropout(), nn.Linear(256, outputs))


def small_cnn(data: Dataset, outputs: int) -> nn.Sequential:
    shape, body = data.preprocess.shape, nn.Sequential()
    for (narrow, wide), kernel, stride in zip(
        pairwise([shape[0], 16, 32, 48, 64]), (5, 3, 3, 3), (2, 1, 2, 2), strict=True
    ):
        convolution = nn.Conv2d(narrow, wide, kernel, stride, kernel // 2, bias=False)
        body.extend([convolution, nn.BatchNorm2d(wide), nn.ReLU(inplace=True)])
    hidden = nn.Linear(body.eval()(torch.zeros(1, *shape)).numel(), 128, bias=False)
    return nn.Sequential(
        nn.Identity(), body, nn.Flatten(), hidden, nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, outputs)
    )


def resnet(data: Dataset, outputs: int) -> nn.Sequential:
    """Narrow, and with its last feature map kept, since position may be an attribute."""
    import timm  # Slow to import.

    shape = data.preprocess.shape
    body = timm.create_model(
        RESNET, in_chans=shape[0], num_classes=0, global_pool="", stem_width=16, channels=(32, 48, 64, 96)
    )
    if max(shape[1:]) <= 40:
        body.maxpool = nn.Identity()
    shrink = (
        nn.AvgPool2d(math.ceil(max(shape[1:]) / LARGEST), ceil_mode=True) if max(shape[1:]) > LARGEST else nn.Identity()
    )
    features = body.eval()(shrink(torch.zeros(1, *shape))).numel()
    return nn.Sequential(shrink, body, nn.Flatten(), nn.Linear(features, outputs))
