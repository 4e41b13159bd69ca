"""A checkpoint is made to be shared, so its header keeps only the names that its dials need."""

from gvae_cli.config.plan import CHECKED
from gvae_cli.core import Attribute
from gvae_cli.data.config import NAMED
from gvae_cli.storage.header import Header


def numbered(attribute: Attribute) -> Attribute:
    """With all that a network is built from, but no class's name and no example's value."""
    classes = tuple(f"#{number}" for number in range(1, len(attribute.classes) + 1))
    return attribute.model_copy(update={"classes": classes, "mean": 0.0, "std": 1.0, "span": None})


def for_sharing(header: Header, plug_ins: bool) -> Header:
    """Built-in parts use an attribute only for a dial, or to make sets. `plug_ins` may be built from any."""
    config, attributes = header.config.shareable(), header.data.attributes
    shared = header.model_copy(update={"kind": "checkpoint", "config": config})
    if (data := config.data).source in NAMED and not data.labels:
        return shared

    dials = {dial.name: dial for dial in header.dials if dial.attribute}
    shown = {each.name: each for each in attributes if each.name in dials and dials[each.name].kind != "embedding"}
    makes_sets = next((each.name for each in attributes if each.classes and header.data.set_size > 1), None)
    needed = [each for each in attributes if plug_ins or each.name in (*dials, makes_sets)]
    names = [each.name for each in needed]
    spoken = {name.casefold() for each in shown.values() for name in each.classes}
    private = {
        "source": data.source if data.source in NAMED else "./data",
        "labels": ("./labels",) * bool(data.labels),
        "attrs": tuple(names) if data.attrs else (),
        "types": {name: kind for name, kind in data.types.items() if name in names},
        "classes": data.classes if {name.casefold() for name in data.classes} <= spoken else (),
        "ignore": (),
        **({"split_column": "", "test_values": ()} if data.test_values else {}),
    }
    hidden = tuple(f" {each.name}" for each in attributes if each.name not in names)
    origins = {
        key: CHECKED if origin.startswith(CHECKED) and origin.endswith(hidden) else origin
        for key, origin in header.origins.items()
        if not key.startswith("data.types.") or key.removeprefix("data.types.") in names
    }
    spec = header.data.model_copy(
        update={"attributes": tuple(shown.get(each.name) or numbered(each) for each in needed)}
    )
    config = config.model_copy(update={"data": data.model_copy(update=private)})
    return shared.model_copy(update={"config": config, "origins": origins, "data": spec, "classes": ()})
