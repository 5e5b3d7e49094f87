"""The folder of one kind of pictures. They wait in a hidden one until all are made."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchaam.cli.results.records import checksums, remove_run, write_record
from torchaam.cli.settings import Settings
from torchaam.data.dataset import Dataset
from torchaam.data.formats.marks import with_number
from torchaam.data.images import image_file, image_stem
from torchaam.data.paths import relative_names
from torchaam.data.writing import WRITE_FORMATS, write_dataset
from torchaam.data.writing.pts_folder import without_root
from torchaam.errors import InputError
from torchaam.files import flush, publish, watching
from torchaam.pictures.picture import Picture, write_pixels

_UNSAFE = re.compile(r'^\.|[<>:"/\\|?*\x00-\x1f]')  # in a file's name on some system, or hiding it
_LONGEST_NAME = 60  # characters, of up to four bytes each


@dataclass
class PictureFolder:
    settings: Settings
    path: Path
    waiting: Path

    def add(self, stem: str, picture: Picture) -> Path:
        """Write a picture, and return the path that it will have."""
        filetype = self.settings.filetype or "png"
        name = f"{stem}.{'tif' if filetype == 'png' and not picture.fits_png else filetype}"
        (self.waiting / name).parent.mkdir(parents=True, exist_ok=True)
        write_pixels(self.waiting / name, picture.pixels)
        return self.path / name

    def finish(self, files: Sequence[Path], landmarks: Dataset | None, columns: dict[str, Any]) -> None:
        """Put the `files` in place of the last run's, and write their `landmarks` beside them."""
        moves = {self.waiting / file.relative_to(self.path): file for file in files}
        flush(list(moves))
        out, kind, format = self.path.parent, self.settings.make, self.settings.format
        remove_run(out, kind, self.settings, kept={file.relative_to(out).as_posix() for file in files})
        for parent in {file.parent for file in files}:
            parent.mkdir(parents=True, exist_ok=True)
        with watching() as written:
            try:
                publish(moves)
                if landmarks is not None:
                    file = self.path / ("" if format == "pts" else f"landmarks{WRITE_FORMATS[format]}")
                    write_dataset(landmarks, file, format, columns, overwrite=True)
            finally:
                write_record(out, kind, checksums(out, list(written)))


@contextmanager
def picture_folder(settings: Settings, out: Path, images: Sequence[Path]) -> Iterator[PictureFolder]:
    """`out` must be claimed for this kind of picture. `images` are the ones that the run reads."""
    path, waiting = out / settings.make, out / f".{settings.make}.partial"
    labels = settings.data["path"] or []
    inputs = {*map(image_file, images), *map(Path, labels if isinstance(labels, list) else [labels])}
    inside = os.path.join(os.path.realpath(path), "")
    if read := sorted(file for file in inputs if os.path.join(os.path.realpath(file), "").startswith(inside)):
        raise InputError(f"{read[0]}: is read by this run, which would replace {path}; choose another out=")
    if os.path.lexists(path) and not path.is_dir():
        raise InputError(f"{path}: is a file, where the pictures' folder would be; choose another out=")
    shutil.rmtree(waiting, ignore_errors=True)  # a run that was killed leaves it
    waiting.mkdir()
    try:
        yield PictureFolder(settings, path, waiting)
    finally:
        shutil.rmtree(waiting, ignore_errors=True)


def object_stems(paths: Sequence[Path]) -> list[str]:
    """A name for each object's picture, in its image's subfolder. a.jpg beside a.png becomes a-jpg."""
    names = [without_root(name) for name in relative_names(paths)]
    namesakes = Counter(image_stem(name).casefold() for name in set(names))
    stems = []
    for name in names:
        stem = image_stem(name)
        stems.append(stem if namesakes[stem.casefold()] == 1 else stem + name[len(stem) :].replace(".", "-"))
    return _distinct(stems)


def group_stems(groups: Sequence[str]) -> list[str]:
    return _distinct([_UNSAFE.sub("_", group[:_LONGEST_NAME]) for group in groups])


def _distinct(stems: Sequence[str]) -> list[str]:
    """The second `a` becomes `a#2`, also where only the letter case differs."""
    counts: Counter[str] = Counter()
    numbered = []
    for stem in stems:
        counts[stem.casefold()] += 1
        numbered.append(with_number(stem, counts[stem.casefold()]))
    return numbered
