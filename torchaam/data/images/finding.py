"""Finding the images in a folder, and naming the files that look like images but cannot be used."""

import glob
import logging
import os
import re
from collections import defaultdict
from pathlib import Path

from torchaam.data.images.names import CAMERA_RAW_SUFFIXES, IMAGE_SUFFIXES, ONE_PAGE_SUFFIXES, image_exists
from torchaam.data.images.opening import kind_of, missing_extra, pages_of
from torchaam.data.paths import PathLike, list_files, natural_key, relative_names, some, suffix_of
from torchaam.errors import InputError

_log = logging.getLogger("torchaam")
# Scanners name their files IM0001, IM.001 or 1.2.840.113619.2.55.
_NO_SUFFIX = re.compile(r"(\.\d*)?")
_ALWAYS_READABLE = ONE_PAGE_SUFFIXES | {".png", ".gif", ".webp", ".tif", ".tiff"}  # with no extra
VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".m2ts", ".wmv"}
VIDEO_SUFFIXES |= {".flv", ".cine", ".seq", ".h264", ".ogv", ".mxf"}
_UNREAD = {
    "camera raw files; export them as TIFF or JPEG": CAMERA_RAW_SUFFIXES,
    "microscope files; export them as TIFF": {".czi", ".nd2", ".lif", ".lsm", ".oib", ".oif", ".oir", ".vsi"}
    | {".zvi", ".ims", ".stk", ".svs", ".ndpi", ".scn", ".mrxs", ".qptiff", ".dv", ".dm3", ".dm4", ".mrc"},
    "volumes; export their slices as TIFF or DICOM": {".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"}
    | {".mnc", ".mgz", ".img"},
    "other image formats; save them as PNG or TIFF": {".jxl", ".jxr", ".wdp", ".jls", ".exr", ".hdr", ".psd"}
    | {".psb", ".xcf", ".fits", ".fit", ".fts", ".pam", ".ras", ".sgi", ".dds", ".dpx", ".pict", ".pct"}
    | {".ico", ".xbm", ".xpm", ".svg", ".eps", ".pdf"},
    "videos, which `track` reads": VIDEO_SUFFIXES,
}
_REASONS = {suffix: reason for reason, suffixes in _UNREAD.items() for suffix in suffixes}


def list_images(folder: PathLike, depth: int | None = None) -> list[str]:
    """The image files at most `depth` folders below `folder`, unordered."""
    return list(filter(is_image_file, list_files(folder, None, depth)))


def is_image_file(file: PathLike) -> bool:
    """By its extension, or by its first bytes if it has none."""
    suffix = suffix_of(file)
    if suffix in IMAGE_SUFFIXES:
        return True
    is_index = os.path.basename(file).upper() == "DICOMDIR"
    return bool(_NO_SUFFIX.fullmatch(suffix)) and not is_index and kind_of(file) is not None


def files_named(name: str) -> list[str]:
    """The files of a folder, with its subfolders, or of a glob, unordered."""
    if os.path.isdir(name):
        return list_files(name, None)
    return list(filter(os.path.isfile, glob.glob(name, recursive=True)))


def find_images(path: PathLike, quiet: bool = False) -> list[Path]:
    """The images that a file, a folder (with its subfolders) or a glob names, in natural order.

    Each page of a file is an image. Files that look like images but are left out are logged, unless `quiet`.
    """
    name = os.path.expanduser(path)
    if image_exists(name):
        return [Path(page) for page in pages_of(name) or [name]]
    usable = [(file, is_image_file(file)) for file in files_named(name)]
    found: list[str] = []
    unread = defaultdict(list)
    for file in sorted((file for file, is_image in usable if is_image), key=natural_key):
        pages = pages_of(file)
        found += pages
        if not pages:
            unread["DICOM files that hold no image"].append(file)
        elif suffix_of(file) not in _ALWAYS_READABLE and (problem := missing_extra(kind_of(file))):
            unread[problem].append(file)  # it stays in the list, so that its row says the same
    for file, is_image in usable:
        if not is_image and (reason := _REASONS.get(_full_suffix(file))):
            unread[reason].append(file)
    notes = [_note(reason, names) for reason, names in unread.items()]
    if not found:
        raise InputError(". ".join([f"{path}: no images there (JPEG, PNG, TIFF, DICOM or the like)", *notes]))
    for note in [] if quiet else notes:
        _log.warning("%s", note)
    return [Path(page) for page in found]


def _full_suffix(file: str) -> str:
    suffix = suffix_of(file)
    return suffix_of(file[:-3]) + suffix if suffix == ".gz" else suffix


def _note(reason: str, files: list[str]) -> str:
    names = sorted(relative_names(files), key=natural_key)
    return f"Not read ({reason}): {some(names, 20)}"
