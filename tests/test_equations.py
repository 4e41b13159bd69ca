"""Each equation of the paper against a case worked by hand."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gvae_backbones.authors_networks import ComposedConvolutions
from gvae_backbones.conv_vae import ConvConfig, ConvVae
from gvae_cli.core import Attribute, Batch, DataSpec, Layout, Posterior, Step, pose_matrix, warp
from gvae_plugins.guides.supervised import Supervised
from gvae_plugins.guides.unsupervised.copies import contrast_loss, moved
from gvae_plugins.guides.unsupervised.equations import deformable_pca_loss, orthogonality_loss, unit_norm_loss

T = torch.tensor


def test_eq1_kl():
    posterior = Posterior(T([[1.0, 0.0]]), T([[0.0, math.log(4)]]))
    assert posterior.kl()[0].tolist() == approx([0.5, (4 - math.log(4) - 1) / 2])


@pytest.mark.parametrize(
    ("likelihood", "expected"), [("bernoulli", 16 * math.log(2)), ("gaussian", 16 * (0.5 + math.log(math.pi / 2) / 2))]
)
def test_eq1_reconstruction(likelihood, expected):
    backbone = ConvVae(ConvConfig(likelihood=likelihood, sigma=0.5), DataSpec(shape=(1, 4, 4), size=2), 2)
    backbone.decoder = torch.nn.Sequential(torch.nn.ZeroPad1d((0, 14)), torch.nn.Unflatten(1, (1, 4, 4)))
    z = torch.zeros(2, 2)
    step = Step(Batch(torch.ones(2, 1, 1, 4, 4)), Posterior(z, z), z)
    assert backbone.losses(step)["reconstruction"].item() == approx(expected)


def dot(row, column, shape=(5, 5)):
    image = torch.zeros(1, 1, *shape)
    image[0, 0, row, column] = 1
    return image


def test_eq3_fit_is_zero_only_at_the_right_pose():
    x, template = dot(2, 3), dot(2, 2)
    assert deformable_pca_loss(x, template, {"x": T([0.4])}).item() == approx(0, abs=1e-9)
    assert deformable_pca_loss(x, template, {}).item() == 2


def test_eq3_basis_terms():
    basis = T([[1.0, 0.0], [3.0, 4.0]])
    assert orthogonality_loss(basis) == 18
    assert unit_norm_loss(basis) == 24**2


def test_eq5_matrix():
    pose = {"rotation": T([math.pi / 2]), "scale": T([math.log(2)]), "x": T([0.1]), "y": T([0.2]), "shear": T([0.5])}
    assert pose_matrix(pose).flatten().tolist() == approx([0, 2, 0.1, -2, 1, 0.2], abs=1e-6)


@pytest.mark.parametrize(
    ("pose", "value", "start", "end"),
    [
        ("rotation", math.pi / 2, (3, 6), (1, 4)),
        ("scale", math.log(2), (3, 5), (3, 6)),
        ("x", 2 / 9, (3, 4), (3, 5)),
        ("y", 2 / 9, (3, 4), (4, 4)),
        ("shear", 0.5, (1, 4), (1, 5)),
    ],
)
def test_a_larger_pose_means_more_even_on_a_wide_image(pose, value, start, end):
    moved = warp(dot(*start, shape=(7, 9)), pose_matrix({pose: T([value])}))
    assert moved[0, 0, end[0], end[1]].item() == approx(1, abs=1e-4)


@given(st.lists(st.floats(-1, 1), min_size=8, max_size=8))
def test_equivariance_target_is_the_product_of_the_warps(numbers):
    names = ("rotation", "scale", "x", "y")
    pose, change = (
        {name: T([value]) for name, value in zip(names, part, strict=True)} for part in (numbers[:4], numbers[4:])
    )
    square = torch.cat([pose_matrix(pose)[0], T([[0.0, 0.0, 1.0]])])
    assert torch.allclose(pose_matrix(moved(pose, change))[0], pose_matrix(change)[0] @ square, atol=1e-4)


def test_contrast_is_lowest_when_copies_match_and_gains_nothing_from_collapse():
    content = torch.eye(2).repeat(2, 1)
    assert contrast_loss(content, 2).item() == approx(math.log(1 + 2 * math.exp(-5)), abs=1e-6)
    assert contrast_loss(content / 1000, 2).item() == approx(contrast_loss(content, 2).item(), abs=1e-6)
    assert contrast_loss(torch.ones(4, 2), 2).item() == approx(math.log(3))


def supervised(attribute, z, labels, **settings):
    data = DataSpec(shape=(1, 4, 4), size=4, attributes=(attribute,))
    config = Supervised.config_class(
        **{"teach": False, "weight": 1, "gain": 1, "inhibition": "none", "inhibition_weight": 1} | settings
    )
    slots = Supervised.claim(config, data)
    guide = Supervised(config, data, Layout(0, slots, slots, z.shape[1]))
    return guide, Step(Batch(torch.zeros(len(z), 1, 1, 4, 4), {attribute.name: T(labels)}), Posterior(z, z), z)


BINARY = Attribute(name="a", kind="binary", classes=("false", "true"), counts=(2, 2))


def test_eq6_binary_skips_unlabelled_images():
    guide, step = supervised(
        BINARY.model_copy(update={"labelled": 2}), T([[math.log(3), 9]] * 2 + [[50, 9]] * 2), [1, 0, math.nan, math.nan]
    )
    assert guide.losses(step)["excitation"].item() == approx(-(math.log(3 / 4) + math.log(1 / 4)) / 2)


def test_eq6_categorical():
    attribute = Attribute(name="a", kind="categorical", classes=("p", "q", "r"), counts=(1, 1, 1))
    guide, step = supervised(attribute, T([[0, math.log(2), 0, 9]]), [1.0], saturate=False)
    assert guide.losses(step)["excitation"].item() == approx(math.log(2))


def test_eq6_continuous():
    guide, step = supervised(Attribute(name="a", kind="continuous", mean=50, std=10), T([[0.5, 9]]), [70.0])
    assert guide.losses(step)["excitation"].item() == approx(1.5**2)


def test_a_rare_class_counts_as_much_as_a_common_one():
    z = torch.zeros(4, 2, requires_grad=True)
    guide, step = supervised(BINARY.model_copy(update={"counts": (3, 1)}), z, [0.0, 0.0, 0.0, 1.0])
    guide.losses(step)["excitation"].backward()
    assert z.grad[:3, 0].sum().item() == approx(-z.grad[3, 0].item())


@pytest.mark.parametrize(("form", "expected"), [("reversed", math.log(3 / 4)), ("confusion", math.log(4 / 3) / 2)])
def test_eq7_and_eq8(form, expected):
    guide, step = supervised(BINARY, T([[-7, math.log(3)]]), [1.0], inhibition=form)
    (adversary,) = guide.inhibitors
    adversary.network = torch.nn.Identity()
    assert adversary(step)["adversary"].item() == approx(-math.log(3 / 4))
    assert guide.losses(step)["inhibition"].item() == approx(expected, abs=1e-6)


@pytest.mark.parametrize("channels", [1, 3])
def test_composed_convolutions_equal_one_after_the_other(channels):
    torch.manual_seed(0)
    first, second, x = torch.nn.Conv2d(channels, 4, 6, 2), torch.nn.Conv2d(4, 5, 5), torch.rand(2, channels, 28, 28)
    assert torch.allclose(ComposedConvolutions(first, second)(x), second(first(x)), atol=1e-5)
