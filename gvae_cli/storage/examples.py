"""A run's record of its data: each example's hash, name, labels and split. It stays in the run's folder."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from gvae_cli.config.plan import Plan
from gvae_cli.core import Attribute, UserError
from gvae_cli.data.column import Column
from gvae_cli.data.config import NAMED
from gvae_cli.data.dataset import Dataset, Earlier, digest
from gvae_cli.data.files import atomic
from gvae_cli.data.stores import ArrayStore
from gvae_cli.storage.header import Header
from gvae_cli.storage.runs import EXAMPLES


def write_record(folder: Path, plan: Plan) -> None:
    """A named set can be read again, so only its classes are kept. `shapes` has no files to meet elsewhere."""
    data = plan.data
    if (source := plan.config.data.source) == "shapes" and not plan.config.parent:
        return
    columns = {name: each for name, each in data.columns.items() if source not in NAMED or name == data.class_name}
    labelled = [*columns.values(), *filter(None, [data.groups])]
    about = {
        "fingerprint": data.fingerprint(plan.spec.attributes).model_dump(),
        "ids": None if source in NAMED else data.ids,
        "columns": list(columns),
        "classes": [each.classes for each in labelled],
        "attributes": [name for name in data.default_attrs if name in columns],
        "earlier": [data.earlier.subjects, data.earlier.rows],
    }
    tensors = {"hashes": data.hashes, "about": np.frombuffer(json.dumps(about).encode(), np.uint8)}
    tensors |= {"earlier": data.earlier.hashes} if len(data.earlier.hashes) else {}
    tensors |= {f"split/{name}": rows.astype(np.int32) for name, rows in data.splits.items()}
    tensors |= {f"labels/{number}": np.ascontiguousarray(each.values) for number, each in enumerate(labelled)}
    with atomic(folder / EXAMPLES) as temporary:
        temporary.write_bytes(save(tensors))


def read_record(checkpoint: Path, header: Header) -> Dataset | None:
    """The training data without its pixels, if the record beside the checkpoint is its own."""
    if not (path := checkpoint.with_name(EXAMPLES)).is_file():
        return None
    damaged = UserError(f"{path} is damaged. `gvae train --resume --out {path.parent}` writes it again.")
    try:
        with safe_open(path, "np") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no mapping)
        about = json.loads(tensors["about"].tobytes())
    except (SafetensorError, ValueError, KeyError) as error:
        raise damaged from error
    if about["fingerprint"] != header.fingerprint.model_dump():
        return None
    if digest([tensors["hashes"]]) != header.fingerprint.examples:
        raise damaged
    labelled = [Column(tensors[f"labels/{number}"], tuple(each)) for number, each in enumerate(about["classes"])]
    return Dataset(
        name="",
        store=ArrayStore(np.empty((len(tensors["hashes"]), 0))),
        preprocess=header.preprocess,
        columns=dict(zip(about["columns"], labelled, strict=False)),
        default_attrs=tuple(about["attributes"]),
        ids=about["ids"],
        splits={name[6:]: rows.astype(int) for name, rows in tensors.items() if name.startswith("split/")},
        groups=labelled[-1] if len(labelled) > len(about["columns"]) else None,
        hashes=tensors["hashes"],
        earlier=Earlier(tensors["earlier"], *map(tuple, about["earlier"])) if "earlier" in tensors else Earlier(),
    )


def as_recorded(data: Dataset, checkpoint: Path, header: Header) -> Dataset:
    """A run that started from another model has a split that its settings alone would not give again."""
    record = read_record(checkpoint, header) if header.config.parent else None
    if record is None or not np.array_equal(data.hashes, record.hashes):
        return data
    return replace(data, splits=record.splits, earlier=record.earlier, checked=header.checked)


def has_own_examples(header: Header, data: Dataset) -> bool:
    """Format 1 hashed the number of examples, and up to a thousand of them."""
    if header.format > 1:
        return digest([data.hashes]) == header.fingerprint.examples
    spread = np.unique(np.linspace(0, len(data.store) - 1, 1000).astype(np.int64))
    chunks = ((255 * chunk).round().short().numpy() for chunk in data.chunks(spread))
    return digest([spread, *chunks]) == header.fingerprint.examples


def has_own_split(header: Header, data: Dataset) -> bool:
    found = data.fingerprint(()).split if header.format > 1 else digest([data.splits["train"].astype(np.int64)])
    return found == header.fingerprint.split


def has_own_labels(header: Header, data: Dataset) -> bool:
    """Format 1 hashed columns that are now left out. Failing that hash, its attributes' statistics must agree."""
    if header.format > 1:
        return data.fingerprint(header.data.attributes).labels == header.fingerprint.labels
    if digest(data.columns[name].values for name in sorted(data.columns)) == header.fingerprint.labels:
        return True

    def agrees(attribute: Attribute) -> bool:
        if (labels := data.labels(attribute)) is None:
            return False
        found = Column(labels, attribute.classes).describe(attribute.name, data.splits["train"])
        return found.model_copy(update={"span": None, "unit": "", "answers": ()}) == attribute

    return all(map(agrees, header.data.attributes))
