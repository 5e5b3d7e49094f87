"""Finding the videos that a folder or a glob names."""

import os
from collections.abc import Container
from pathlib import Path

from torchaam.data.images.finding import VIDEO_SUFFIXES, files_named, is_image_file
from torchaam.data.paths import PathLike, natural_key, suffix_of

_STILLS = 5  # images to a video, up to which they are taken for its previews and plots, and not for frames


def find_videos(path: PathLike, ignored: Container[str] = ()) -> list[Path]:
    """In natural order, less those of an `ignored` name. Empty if `path` is a file, or a video's frames."""
    name = os.path.expanduser(path)
    if os.path.isfile(name):
        return []
    files = [file for file in files_named(name) if os.path.basename(file) not in ignored]
    videos = [file for file in files if suffix_of(file) in VIDEO_SUFFIXES]
    if not videos or sum(map(is_image_file, files)) > _STILLS * len(videos):
        return []
    return [Path(file) for file in sorted(videos, key=natural_key)]
