"""A trained model, as users hold it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from gvae_cli.api.changes import say_outside, say_unproven, spelled_out
from gvae_cli.api.editing import Editing, edit_files
from gvae_cli.api.given import as_files
from gvae_cli.api.inputs import Example, Examples, as_input, as_rows, as_table, files_among, to_edit
from gvae_cli.api.labelling import from_examples
from gvae_cli.api.measuring import evaluate
from gvae_cli.api.outputs import outputs_for
from gvae_cli.api.predicting import encoded, predictions, require_dials
from gvae_cli.api.rows import edited_rows, kept_values
from gvae_cli.config.backbones import admit
from gvae_cli.core import Dial, UserError
from gvae_cli.core.dial import FURTHEST
from gvae_cli.core.errors import choose
from gvae_cli.core.spec import as_words
from gvae_cli.data.arrays import in_data_units, unscaled
from gvae_cli.data.features import as_frame
from gvae_cli.data.pixels import with_channels
from gvae_cli.evaluation.fewshot import embedder_of
from gvae_cli.model.counterfactual import Start, counterfactual, edited_whole, wanted_latents
from gvae_cli.model.devices import pick_device
from gvae_cli.model.export import FILES, export_onnx
from gvae_cli.model.trained import Trained, Values
from gvae_cli.render import pictures, traversal
from gvae_cli.render.audit_text import said
from gvae_cli.render.description import model_tables
from gvae_cli.render.display import Findings
from gvae_cli.render.edit_table import Outcome
from gvae_cli.render.findings import held_out_table
from gvae_cli.storage.runs import ending_of, find_checkpoint

LARGEST_TILE = 200


class Model:
    """Methods take files, PIL images, arrays, tensors or DataFrames, one or many. Batches come back as CPU tensors."""

    def __init__(self, trained: Trained) -> None:
        self.trained = trained
        self.preprocess = trained.header.preprocess

    @property
    def path(self) -> Path:
        return self.trained.path

    @property
    def names(self) -> list[str]:
        """The latents, as in `z1_rotation`, `z2_scale`, `z3`."""
        return self.trained.columns

    @property
    def dials(self) -> dict[str, Dial]:
        return {dial.name: dial for dial in self.trained.dials}

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def summary(self) -> Findings:
        """What `gvae inspect` says, and the verdicts that ended its run."""
        header, ending = self.trained.header, ending_of(self.path, self.trained.header)
        scores = [held_out_table(ending, ending["checked"]), *said(ending["audit"])] if ending else []
        return Findings(header.model_dump(mode="json"), [*model_tables(self.path, header), *scores])

    def encode(self, examples: Examples) -> Tensor:
        """Posterior means, [N, D]."""
        return encoded(self.trained, examples)[2]

    def predict(self, examples: Examples | None = None, *, labels: Any = None, split: str = "all") -> pd.DataFrame:
        """As `gvae predict`: `id`, each attribute in its units or classes, and each class's probability.

        Without `examples`, it takes the model's own data. A `split` may need `labels`. A DataFrame keeps its index.
        """
        require_dials(self.trained)
        ids, rows, z = encoded(self.trained, examples, labels, split, self.trained.guided)
        table = predictions(self.trained, ids, z)
        return (
            table.set_axis(as_rows(examples).index[rows]) if isinstance(examples, pd.DataFrame | pd.Series) else table
        )

    def classify(self, support: str | Path, query: str | Path) -> pd.DataFrame:
        """As `gvae fewshot --support DIR --query DIR`."""
        trained = self.trained
        return from_examples(
            embedder_of(trained), trained.device, trained.config.data, self.preprocess, (support, query)
        )

    def evaluate(
        self,
        data: Any = None,
        labels: Any = None,
        *,
        metrics: str | Sequence[str] = (),
        report: str | Path | None = None,
        force: bool = False,
    ) -> Findings:
        """As `gvae eval`. `data` and `labels` are as in `train`; by default they are the model's own."""
        with as_files(data, labels) as given:
            page = Path(report).expanduser() if report else None
            return evaluate(self.trained, given.source, given.labels, as_words(metrics), page, force)

    def in_own_form(self, x: Tensor) -> Tensor | pd.DataFrame:
        return as_frame(x, self.preprocess) if self.preprocess.features else unscaled(x, self.preprocess)

    def decode(self, z: Tensor | np.ndarray) -> Tensor | pd.DataFrame:
        """[N, D] or [D] → [N, *shape], in 0..1, or in the units of the arrays that the model trained on; or a table."""
        latents = torch.atleast_2d(torch.as_tensor(z).float())
        if latents.shape[1:] != (len(self.names),):
            raise UserError(f"The model has {len(self.names)} latents, but was given the shape {tuple(latents.shape)}.")
        if not (latents.abs() <= 10 * FURTHEST).all():
            raise UserError(f"Latents must be finite, and within ±{10 * FURTHEST:,}.")
        return self.in_own_form(self.trained.decode(latents))

    def edit(
        self,
        examples: Examples,
        values: Values | pd.DataFrame | None = None,
        /,
        *,
        keep: str | Sequence[str] = (),
        rendered: bool = False,
        **dials: str | float | bool,
    ) -> Tensor | list[Tensor] | pd.DataFrame:
        """The examples with dials set, as in `edit(images, smiling=True, age="+=10")`, in the units of `decode`.

        Each keeps its size, so images of several sizes come back as a list, and a DataFrame comes back as one.
        `rendered` gives the decoder's rendering.
        """
        trained, keep = self.trained, [keep] if isinstance(keep, str) else keep
        changes = spelled_out(trained, {} if values is None else dict(values.items()), dials)
        if not trained.header.data.is_image:
            return edited_rows(trained, examples, changes, keep, rendered)
        kept_values(trained, keep, changes)
        say_unproven(trained, changes)
        if rendered:
            say_outside(trained, (start := self.start(examples)).z, trained.set(start.z, changes))
            return unscaled(counterfactual(trained, start, changes, rendered=True), self.preprocess)
        given, channels = to_edit(examples, self.preprocess), self.preprocess.shape[0]
        start = Start.of(trained, torch.cat([x for x, _ in given]))
        say_outside(trained, start.z, wanted := wanted_latents(trained, start.z, changes))
        edited = edited_whole(trained, start, wanted, [own for _, own in given])
        # So that a grey file among colour ones stacks with them.
        images = [in_data_units(with_channels(x, max(x.shape[1], channels))[0], self.preprocess) for x in edited]
        return torch.stack(images) if len({each.shape for each in images}) == 1 else images

    def edit_files(
        self,
        paths: str | Path | Sequence[str | Path],
        values: Values | None = None,
        *,
        table: str | Path | pd.DataFrame | None = None,
        keep: str | Sequence[str] = (),
        out: str | Path = "edited",
        rendered: bool = False,
        force: bool = False,
    ) -> Outcome:
        """As `gvae edit`. `table` is its `--values`."""
        if values is None and table is None:
            known = ", ".join(self.dials) or "z1, z2, ..."
            raise UserError(f"Say what to change, with --set NAME=VALUE. The dials: {known}.")
        given = [Path(each).expanduser() for each in ([paths] if isinstance(paths, str | Path) else paths)]
        job = Editing(
            {} if values is None else dict(values.items()), [keep] if isinstance(keep, str) else keep, rendered
        )
        rows = None if table is None else as_table(table)
        return edit_files(self.trained, given, job, Path(out).expanduser(), rows, force)

    def start(self, examples: Examples) -> Start:
        return Start.of(self.trained, as_input(examples, self.preprocess))

    def sample(
        self, count: int = 32, values: Values | None = None, like: Examples | None = None, seed: int = 0
    ) -> Tensor | pd.DataFrame:
        """New examples: like the training data or, given `like`, of the kind that those few examples share."""
        return self.in_own_form(torch.cat(list(self.drawn(count, values or {}, like, seed))))

    def drawn(self, count: int, values: Values, like: Examples | None, seed: int) -> Iterator[Tensor]:
        """As `sample`, in 0..1, a chunk at a time."""
        changes, unset = spelled_out(self.trained, values), torch.zeros(count, len(self.names))
        say_outside(self.trained, unset, self.trained.set(unset, changes))
        return self.trained.samples(count, changes, None if like is None else as_input(like, self.preprocess), seed)

    def interpolate(
        self,
        a: Example,
        b: Example,
        *,
        parts: str | Sequence[str] = (),
        steps: int = 9,
        out: str | Path | None = None,
        force: bool = False,
    ) -> Image.Image:
        """As `gvae interpolate`: a row for each of `parts`, which are all, guided and rest."""
        divided = 0 < self.trained.guided < len(self.names)
        parts = [choose("part", name, traversal.PARTS) for name in as_words(parts)] or traversal.PARTS[
            : 3 if divided else 1
        ]
        if not divided and set(parts) != {"all"}:
            raise UserError("This model's latents are all guided or all unguided, so only --part all means anything.")
        if len(ends := as_input([a, b], self.preprocess)) != 2:
            raise UserError("Give one example at each end.")
        return self.picture(traversal.interpolation(self.trained, ends, parts, steps), [a, b], out, force)

    def picture(
        self, panels: list[pictures.Panel], inputs: Examples | None, out: str | Path | None, force: bool
    ) -> Image.Image:
        if out is not None:
            with outputs_for(self.trained, files_among(inputs), force).writing(path := Path(out).expanduser()):
                pictures.save(panels, self.preprocess, path)
        return pictures.draw(panels, self.preprocess)

    def export(self, out: str | Path = "onnx", force: bool = False) -> dict[Path, float]:
        """As `gvae export`. Gives each file's largest difference from the model, in onnxruntime."""
        folder = Path(out).expanduser()
        with outputs_for(self.trained, force=force).writing(folder, [folder / name for name in FILES]):
            return export_onnx(Trained.open(self.path, torch.device("cpu")), folder)

    def traverse(
        self,
        dims: int | str | Sequence[int | str] = (),
        examples: Examples | None = None,
        *,
        out: str | Path | None = None,
        rows: int = 3,
        steps: int | None = None,
        span: float | None = None,
        seed: int = 0,
        rendered: bool = False,
        force: bool = False,
    ) -> Image.Image:
        """A labelled grid that sweeps each of `dims`, counted from 1 or named. `out` may be a .png or a .gif."""
        trained = self.trained
        dims = [dims] if isinstance(dims, int | str) else dims
        slots = [slot for dim in dims for slot in trained.slots(dim)] or traversal.shown_by_default(trained)
        if examples is None:
            start = traversal.starting_points(trained, rows, seed)
        elif rendered:
            start = self.start(examples)
        else:
            start = Start.showing(trained, to_edit(examples, self.preprocess), LARGEST_TILE)
        steps = steps or (25 if str(out).lower().endswith(".gif") else 9)
        start = start if trained.header.data.is_image else start[:rows]
        return self.picture(traversal.traversal(trained, start, slots, steps, span, rendered), examples, out, force)


def load(checkpoint: str | Path, device: str = "auto", backbone: str | type | None = None) -> Model:
    """Open a checkpoint file or a run folder. A model with your own backbone needs its class, or `file.py:Class`."""
    if backbone:
        admit(backbone)
    return Model(Trained.open(find_checkpoint(checkpoint), pick_device(device)))


def opened(model: Model | str | Path, device: str, backbone: str | type | None) -> Model:
    return model if isinstance(model, Model) else load(model, device, backbone)
