"""Wall time and peak memory of every command and its Python twin, each in a process of its own.

python benchmarks/commands.py [mnist] [small] [large] [--only WORD] [--keep FOLDER]
"""

import argparse
import os
import shlex
import shutil
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from inputs import write_photographs, write_table
from measuring import Cost, cost_of

SIZES = {"small": 1000, "large": 10_000}
"""Images, and a fifth of the table's rows."""
TWIN = """
import time
from gvae_cli import api
load, started = api.load, time.perf_counter()
{}
print("\\n", time.perf_counter() - started)
"""
ENDS = "photos/kind0/0.jpg", "photos/kind1/1.jpg"


@dataclass(frozen=True)
class Case:
    command: str
    twin: str | None = None
    cold: bool = False
    """Whether it starts with an empty cache. What it caches is there for the cases after it."""
    until: str | None = None


MNIST = [
    Case("inspect run", "load('run').summary()"),
    Case("list"),
    Case("traverse run --dim 1 --out out/a.png", "load('run').traverse(1, rows=6, out='out/a.png')"),
    Case("train --data mnist --steps 1 --out out", "api.train('mnist', steps=1, out='out')"),
    Case("encode run --out out/a.csv", "load('run').encode('mnist')"),
    Case("eval run", "load('run').evaluate()", cold=True),
]


def own_data(count: int) -> list[Case]:
    labelled, features = "'photos', 'labels.csv'", "timm:resnet18.a1_in1k"
    return [
        Case(
            "train --data photos --labels labels.csv --steps 50 --out out",
            f"api.train({labelled}, steps=50, out='out')",
            cold=True,
        ),
        Case("train --data photos.npy --steps 50 --out out", "api.train('photos.npy', steps=50, out='out')"),
        Case(
            "train --data table.csv --attrs sick --steps 50 --out out",
            "api.train('table.csv', attrs='sick', steps=50, out='out')",
        ),
        Case("eval run --report out/a.html", "load('run').evaluate(report='out/a.html')", cold=True),
        Case("inspect run", "load('run').summary()"),
        Case("compare run twin --out out/a.png", "api.compare('run', 'twin', out='out/a.png')"),
        Case("traverse run --out out/a.gif", "load('run').traverse(rows=6, out='out/a.gif')"),
        Case(f"interpolate run {' '.join(ENDS)} --out out/a.png", f"load('run').interpolate(*{ENDS}, out='out/a.png')"),
        Case(f"sample run -n {count} --out out/a.npy", f"load('run').sample({count})"),
        Case(f"sample run -n {count} --out out"),
        Case("encode run --out out/a.csv", "load('run').encode('photos')"),
        Case("encode run --data photos.npy --out out/a.npz", "load('run').encode('photos.npy')"),
        Case("predict run --out out/a.csv", "load('run').predict()"),
        Case(
            "edit run photos --set dark=yes --out out", "load('run').edit_files('photos', {'dark': 'yes'}, out='out')"
        ),
        Case(
            "edit run photos.npy --set dark=yes --out out",
            "load('run').edit_files('photos.npy', {'dark': 'yes'}, out='out')",
        ),
        Case(
            "edit rows table.csv --set sick=yes --out out",
            "load('rows').edit_files('table.csv', {'sick': 'yes'}, out='out')",
        ),
        Case(f"fid run --features {features}", f"api.fid('run', features='{features}')", cold=True),
        Case("fewshot --data photos --ways 5", "api.fewshot(data='photos', ways=5)"),
        Case("export run --out out", "load('run').export('out')"),
        Case("explore run --port 0", until="Open http"),
        Case("reproduce table1 --data shapes --dry-run --out out"),
    ]


class Bench:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.environment = folder, os.environ | {"GVAE_CACHE": str(folder / "cache")}

    def python(self, *words: str, until: str | None = None) -> Cost:
        return cost_of([sys.executable, *words], self.folder, self.environment, until)

    def train(self, flags: str, name: str) -> None:
        if not (self.folder / name).exists():
            cost = self.python("-m", "gvae_cli", "train", *shlex.split(flags), "--out", name)
            print(f"gvae train {flags}: {cost.seconds:.1f} s, {cost.gigabytes:.2f} GB", flush=True)

    def afresh(self, case: Case, *words: str) -> Cost:
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        for kind in ("images", "classifiers", "features") if case.cold else ():
            shutil.rmtree(self.folder / "cache" / kind, ignore_errors=True)
        return self.python(*words, until=case.until)

    def row(self, case: Case, repeats: int) -> str:
        """Each time is set against an import just before it, since a machine's speed drifts."""
        command = ("-m", "gvae_cli", *shlex.split(case.command))
        pairs = [(self.python("-c", "import torch"), self.afresh(case, *command)) for _ in range(repeats)]
        cost = statistics.median_low(own for _, own in pairs)
        imports = statistics.median(own.seconds / unit.seconds for unit, own in pairs)
        cells = [f"`{case.command}`", f"{cost.seconds:.1f}", f"{imports:.2f}", f"{cost.gigabytes:.2f}", "", ""]
        if case.twin:
            twin = self.afresh(case, "-c", TWIN.format(case.twin))
            cells[4:] = f"{float(twin.said.split()[-1]):.1f}", f"{twin.gigabytes:.2f}"
        return f"| {' | '.join(cells)} |"


def measure(name: str, bench: Bench, only: str) -> None:
    print(f"\n{name}")
    if name == "mnist":
        bench.train("--data mnist", "run")
    else:
        if not (bench.folder / "table.csv").exists():
            write_photographs(bench.folder, SIZES[name])
            write_table(bench.folder, 5 * SIZES[name])
        bench.train("--data photos --labels labels.csv --steps 100", "run")
        bench.train("--data table.csv --attrs sick --steps 300", "rows")
        shutil.copytree(bench.folder / "run", bench.folder / "twin", dirs_exist_ok=True)
    print(
        "| Command | Seconds | In imports of torch | GB | Python, after its imports: seconds | GB |\n"
        + "|---" * 6
        + "|"
    )
    for case in MNIST if name == "mnist" else own_data(SIZES[name]):
        if only in case.command:
            print(bench.row(case, 5 if name == "mnist" else 1), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=["mnist", *SIZES], help="any of mnist, small and large")
    parser.add_argument("--only", default="", help="only the commands that hold this text")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs and models for next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for each in arguments.inputs:
            measure(each, Bench((arguments.keep or Path(temporary)).resolve() / each), arguments.only)
