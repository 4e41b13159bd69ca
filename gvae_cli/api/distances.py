"""FID and KID, of a model or of two folders."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gvae_cli.api.datasets import data_for
from gvae_cli.api.given import as_files
from gvae_cli.api.model import Model, opened
from gvae_cli.core import Results, UserError
from gvae_cli.core.results import ResultTable
from gvae_cli.core.spec import as_words
from gvae_cli.model.devices import pick_device
from gvae_cli.render.display import Findings
from gvae_cli.storage.runs import CHECKPOINT


def fid(
    first: Model | str | Path,
    second: str | Path | None = None,
    *,
    pair: str | Sequence[str] = (),
    data: Any = None,
    labels: Any = None,
    count: int = 10_000,
    features: str = "inception-v3-compat",
    weights: str | Path | None = None,
    seed: int = 0,
    backbone: str | type | None = None,
    device: str = "auto",
) -> Findings:
    """As `gvae fid`: a model's samples or interpolations, or a `second` folder, against real images."""
    from gvae_cli.evaluation import fid as scoring  # torch-fidelity is slow to import.
    from gvae_cli.evaluation.features import Features

    about: Results = {}
    if second is None:
        if (
            isinstance(first, str | Path)
            and Path(first).expanduser().is_dir()
            and not Path(first, CHECKPOINT).expanduser().exists()
        ):
            raise UserError(f"{first} holds no {CHECKPOINT}. To score its images, give a second folder after it.")
        trained, classes = opened(first, device, backbone).trained, list(as_words(pair))
        with as_files(data, labels) as given:
            dataset = data_for(trained, given.source, given.labels)
        real, other = scoring.model_sides(trained, dataset, classes, count, seed)
        about = {"checked": dataset.checked, "left_out": len(dataset.trained_on)}
        what = f"interpolations between {' and '.join(classes)}" if classes else "samples"
    elif pair or data is not None or isinstance(first, Model):
        raise UserError("--pair and --data go with a checkpoint, not with two folders.")
    else:
        (real, other), what = scoring.in_folders(Path(first).expanduser(), Path(second).expanduser()), str(second)
    file = Path(weights).expanduser() if weights else None
    network = Features(features, file, pick_device(device))
    result = scoring.compare(network, network.cached(real), network.cached(other) if second else network(other))
    result |= about | {"scored": what, "weights": file.name if file else "published"}
    rows = [
        ("FID", f"{result['fid']:z.2f}"),
        ("KID", f"{result['kid']:.5f} ± {result['kid_std']:.5f} over subsets of {result['kid_subset_size']:,}"),
        ("Network", f"{result['network']} ({result['weights']} weights, {result['features']:,} features)"),
        ("Images", "{:,} real, {:,} scored".format(*result["images"])),
    ]
    return Findings(
        result, [ResultTable(f"Real images against {what}", ("", ""), rows), *filter(None, [result.get("note")])]
    )
