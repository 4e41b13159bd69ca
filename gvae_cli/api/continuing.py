"""`train --from`: the settings, the data and the plan of a run that starts from another model."""

from dataclasses import replace
from functools import partial

import torch

from gvae_cli.api.datasets import own_config, own_named_set, record_for
from gvae_cli.api.request import INHERITED
from gvae_cli.config.parts import parts_in
from gvae_cli.config.plan import CHECKED, WORKED_OUT, Plan, located, make_plan
from gvae_cli.config.schema import BUDGETS, shareable_name
from gvae_cli.config.settings import Layer, read_settings, section
from gvae_cli.core import Settings
from gvae_cli.core.errors import UserError, aloud, some
from gvae_cli.data.config import NAMED, DataConfig
from gvae_cli.data.dataset import Dataset
from gvae_cli.data.lineage import split_after
from gvae_cli.data.load import read_examples, with_labels
from gvae_cli.data.splits import with_splits
from gvae_cli.data.symmetry import SYMMETRIES
from gvae_cli.model.trained import Trained
from gvae_cli.storage.examples import read_record
from gvae_cli.storage.runs import CONFIG, find_checkpoint

GENTLER = 0.2
"""The share of the first run's learning rate."""
OF_ONE_SOURCE = ("source", "labels", "array", "key", "ignore", "classes", "split_column", "test_values")


def open_parent(given: object) -> Trained:
    return Trained.open(find_checkpoint(str(given)).resolve(), torch.device("cpu"))


def inherited_data(parent: Trained, asked: Settings) -> Settings:
    own = own_config(parent) or parent.config.data
    if "source" not in asked and own_config(parent) is None and own.source not in NAMED:
        raise UserError("A checkpoint does not say where its data is. Give --from its run folder, or pass --data.")
    data = own.model_dump(mode="json", exclude_none=True)
    if located(DataConfig(source=str(asked.get("source", own.source)))).source != own.source:
        data = {key: value for key, value in data.items() if key not in OF_ONE_SOURCE}
    elif own_config(parent) is None:
        del data["labels"]
    if "attrs" in asked:
        data["types"] = {
            name: kind for name, kind in own.types.items() if name in DataConfig(attrs=asked["attrs"]).attrs
        }
    for name in SYMMETRIES:  # What was harmless to the old labels may not be to the new.
        if parent.header.origins.get(f"data.augment.{name}", "").startswith(CHECKED):
            data["augment"][name] = "auto"
    return data


def inherited(parent: Trained, asked: Settings) -> Layer:
    """The parent's settings, but for its budget, and whatever follows from the data."""
    settings, data, train = parent.config.plain(), section(asked, "data"), parent.config.train
    for key in (*BUDGETS, "patience", "validate_every", "perceptual_weights"):
        settings["train"].pop(key, None)
    if own_config(parent) and train.perceptual_weights:
        local = read_settings(parent.path.with_name(CONFIG))["train"]
        settings["train"]["perceptual_weights"] = local.get("perceptual_weights")
    settings["train"] |= {
        "lr": round(train.lr * (1 if parent.config.parent else GENTLER), 15),
        "regularisation": [train.regularisation[1]] * 2,
    }
    if shareable_name(name := asked["backbone"]["name"]) == shareable_name(settings["backbone"]["name"]):
        settings["backbone"]["name"] = name
    if (data.get("labels") or data.get("attrs")) and "supervised" not in settings["guide"]:
        settings["guide"] = {"supervised": {}}
    del settings["latent_dim"]
    return Layer.of(INHERITED, settings | {"data": inherited_data(parent, data)})


def record_of(parent: Trained, examples: Dataset, config: DataConfig) -> Dataset | None:
    """What the parent was trained on, if that can be known."""
    stored = own_config(parent) or parent.config.data
    if record := read_record(parent.path, parent.header):
        return record
    if stored.source in NAMED:
        return own_named_set(parent, stored.model_copy(update={"labels": config.labels * bool(stored.labels)}), True)
    tables = config.labels if own_config(parent) is None else ()
    return record_for(parent, examples, stored.model_copy(update={"source": config.source, "labels": tables}))


def require_same_view(parent: Trained, config: DataConfig) -> None:
    """Examples are known by what the model sees of them, so that must stay as it was."""
    old, size = parent.config.data, parent.header.preprocess.shape[1:]
    changed = any(getattr(config, key) != getattr(old, key) for key in ("crop", "values", "scale"))
    if changed or config.image_size not in (old.image_size, size):
        raise UserError("--from keeps the model's image size, crop and scaling. Leave those out, or train a new model.")


def data_after(parent: Trained, config: DataConfig) -> Dataset:
    require_same_view(parent, config)
    data = with_labels(examples := read_examples(config, parent.header.preprocess, None), config, None)
    if config.group and data.groups is None and config.group == parent.config.data.group:
        raise UserError(
            f"The earlier model was split by '{config.group}', which this data lacks. Give it with --labels; "
            'or, if no subject is in both, pass --group "".'
        )
    if parent.config.data.source == "shapes" != config.source and not parent.config.parent:
        return with_splits(data, config)  # It has no files to meet elsewhere.
    record, own = record_of(parent, examples, config), own_config(parent)
    data = (
        split_after(data, record, config, own is not None and own.source == config.source)
        if record
        else with_splits(data, config)
    )
    if record is None or not parent.header.checked:
        aloud("Without its run folder, the earlier model's training data is unknown. So no score is called held out.")
        return replace(data, checked=False)
    return data


def plan_after(parent: Trained, asked: Layer, cuda: bool) -> Plan:
    """The unguided latents stay as many as they were."""
    if shareable_name(asked.settings["backbone"]["name"]) != shareable_name(old := parent.config.backbone.name):
        raise UserError(f"--from keeps the model's backbone, {old}. Leave out --backbone, or train a new model.")
    plan = make_plan(
        Layer(asked.settings | {"parent": str(parent.path)}, asked.origins), partial(data_after, parent), cuda
    )
    settings, origins = plan.config.plain(), plan.origins | {"preset": "as in the model that it starts from"}
    if origins["latent_dim"] == WORKED_OUT:
        slots = sum(part.claim(settings, plan.spec) for part in parts_in(settings)[2:])
        plan = replace(
            plan, config=plan.config.model_copy(update={"latent_dim": slots + len(parent.names) - parent.guided})
        )
    now = {each.name: each.classes for each in plan.spec.attributes if "supervised" in plan.config.guide}
    lost = [dial.name for dial in parent.dials if dial.attribute and dial.name not in now]
    lost += [
        f"{dial.name}={each}"
        for dial in parent.dials
        for each in dial.classes
        if each not in now.get(dial.name, [each])
    ]
    if lost:
        aloud(f"The new model has no dial for {some(lost)}. To keep one, name it in --attrs, and give examples of it.")
    return replace(plan, origins=origins)
