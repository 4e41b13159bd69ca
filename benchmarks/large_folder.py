"""Time and memory of one epoch, decoding included, on folders of 20,000 and 200,000 images. Linux only."""

import os
import re
import subprocess
import sys
import tempfile
import time
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageDraw


def fill(folder: Path, count: int) -> None:
    files = []
    for i in range(1000):
        image = Image.new("L", (32, 32))
        ImageDraw.Draw(image).ellipse((i % 10, i // 10 % 10, 20 + i // 100, 25), 255)
        image.save(buffer := BytesIO(), "PNG")
        files.append(buffer.getvalue())
    folder.mkdir()
    for i in range(count):
        (folder / f"{i}.png").write_bytes(files[i % 1000])


def main() -> None:
    for count in (20_000, 200_000):
        with tempfile.TemporaryDirectory() as folder:
            fill(Path(folder, "images"), count)
            command = [
                sys.executable,
                "-m",
                "gvae_cli",
                "train",
                "--data",
                "images",
                "--epochs",
                "1",
                "--device",
                "cpu",
            ]
            started, peak = time.perf_counter(), 0
            environment = os.environ | {"GVAE_CACHE": f"{folder}/cache"}
            with subprocess.Popen(
                command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            ) as process:
                while process.poll() is None:
                    # Pages of the mapped cache are left out: the system takes them back when it needs to.
                    held = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                    peak = max(peak, int(held[1]) if held else 0)
                    time.sleep(0.1)
            if process.returncode:
                sys.exit("gvae train failed")
            print(
                f"{count:,} images: {time.perf_counter() - started:.0f} s, {peak * 1024 / 1e9:.2f} GB of private memory"
            )


if __name__ == "__main__":
    main()
