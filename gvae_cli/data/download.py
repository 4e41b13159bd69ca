"""Finds a named data set's files, and downloads those that are missing."""

import logging
import sys
from dataclasses import dataclass
from pathlib import Path

from gvae_cli.core import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Remote:
    url: str
    checksum: str | None
    """None where no sum is published; such a file is judged by its contents alone."""

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[1]


def fetch(folder: Path, remotes: list[Remote], otherwise: str = "") -> list[Path]:
    """The files' paths in `folder`.

    Only downloads are checked against their sums. People repack archives, so a file that is already in place
    is judged by its contents when it is read.
    """
    missing = [remote for remote in remotes if not (folder / remote.name).is_file()]
    for done, remote in enumerate(missing):
        import pooch

        pooch.get_logger().setLevel(logging.ERROR)
        log.info("Downloading %s", remote.url)
        downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=30)
        try:
            pooch.retrieve(remote.url, remote.checksum, remote.name, folder, downloader=downloader)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if "hash of downloaded" in str(error) else type(error).__name__
            wanted = "".join(f"\n  {each.url}" for each in missing[done:])
            raise UserError(
                f"Could not download {remote.name} ({cause}). Put these files in {folder}, "
                f"or point GVAE_DATA at a folder whose {folder.name}/ holds them:{wanted}\n{otherwise}".rstrip()
            ) from error
    return [folder / remote.name for remote in remotes]
