"""gvae takes flat images. This says what to do with volumes, and with the formats of medical scanners."""

from pathlib import Path

from gvae_cli.core import UserError

SLICES = (
    "gvae takes 2D images. Save the slices or projections that you want as 16-bit PNG or TIFF files, "
    "or as an N×H×W .npy array, and keep each subject's together with --group."
)
FORMATS = dict.fromkeys((".nii", ".nii.gz"), ("NIfTI", "nibabel"))
FORMATS |= dict.fromkeys((".dcm", ".dicom", ".ima"), ("DICOM", "pydicom"))
FORMATS |= {".nrrd": ("NRRD", "SimpleITK")} | dict.fromkeys((".mha", ".mhd"), ("MetaImage", "SimpleITK"))
MOST_PAGES = 16
"""More planes than this, with nothing to say that they are channels, are taken for a volume."""
START = 132
"""A DICOM file may have any name, but its first so many bytes end in DICM."""


def require_picture(name: str, start: bytes = b"") -> None:
    name_in_use = ".dcm" if start[START - 4 : START] == b"DICM" and start[:2] not in (b"II", b"MM") else name.lower()
    for suffix, (kind, library) in FORMATS.items():
        if name_in_use.endswith(suffix):
            raise UserError(f"{name} is a {kind} file, which {library} can convert. {SLICES}")


def require_flat(path: Path) -> None:
    """The path may be one inside an archive."""
    if not path.is_file():
        return require_picture(str(path))
    with path.open("rb") as file:
        require_picture(str(path), file.read(START))
