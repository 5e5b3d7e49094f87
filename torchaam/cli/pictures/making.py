"""Making each kind of picture for a run's objects."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import torch

from torchaam.cli.pictures.folder import PictureFolder, group_stems, object_stems
from torchaam.cli.pictures.objects import Objects, is_by_group
from torchaam.cli.settings import Settings
from torchaam.data.dataset import Dataset
from torchaam.data.formats.record import Extras
from torchaam.data.paths import relative_names
from torchaam.errors import InputError
from torchaam.pictures.aligner import Aligner
from torchaam.pictures.animation import ANIMATIONS, check_gif_size, save_animation
from torchaam.pictures.morphing import morph
from torchaam.pictures.picture import Picture

MOST_FRAMES = 100_000  # over an hour of video


@dataclass
class Maker:
    """Each method writes its pictures into the `folder`, and returns their paths."""

    settings: Settings
    objects: Objects
    aligner: Aligner
    folder: PictureFolder
    progress: Callable[[str, int, int | None], None]
    problems: dict[int, str] = field(default_factory=dict)  # by row: why its image could not be read

    def one_each(self) -> list[Path]:
        """The aligned or the warped pictures."""
        data, is_aligned = self.objects.data, self.settings.make == "aligned"
        stems, make = object_stems(data.paths), self.aligner.align if is_aligned else self.aligner.warp

        def write(row: int) -> tuple[Path, torch.Tensor]:
            picture = make(row)
            return self.folder.add(stems[row], picture), picture.points

        wanted, made = list(dict.fromkeys(self.objects.chosen)), {}
        for done, (row, result) in enumerate(self.aligner.each(write, wanted), 1):
            if isinstance(result, InputError):
                self.problems[row] = str(result)
            else:
                made[row] = result
            self.progress(self.settings.make, done, len(wanted))
        if not made:
            raise InputError(f"no picture can be made; {self.problems[wanted[0]]}")
        rows, landmarks = list(made), self._landmarks(list(made.values()))
        own, names = data.subset(rows), relative_names(data.paths)
        landmarks = replace(
            landmarks,
            hidden=own.hidden,
            # A warp stretches each part differently, so it has no scale.
            scale=own.scale * self.aligner.steps[rows] if is_aligned and own.scale is not None else None,
            extras=own.extras and [Extras(each.specimen_id, each.remarks) for each in own.extras],
        )
        columns: dict[str, Any] = {title: values[rows] for title, values in self.objects.columns.items()}
        if self.settings.format == "csv":
            columns["source"] = [names[row] for row in rows]
            columns |= {"group": own.groups} if own.groups else {}
            columns |= {"mirrored": self.aligner.mirrored[rows].int()} if self.aligner.mirrored.any() else {}
        self.folder.finish(landmarks.paths, landmarks, columns)
        return landmarks.paths

    def averages(self) -> list[Path]:
        groups = self._groups()
        stems = dict(zip(groups, group_stems(list(groups))))
        made = {
            name: (self.folder.add(stems[name], picture), picture.points)
            for name, picture in self._readable(groups.items(), self._average, least=1)
        }
        counts = [sum(row not in self.problems for row in groups[name]) for name in made]
        landmarks, columns = self._landmarks(list(made.values())), {"group": list(made), "objects": counts}
        self.folder.finish(landmarks.paths, landmarks, columns if self.settings.format == "csv" else {})
        return landmarks.paths

    def morph(self) -> list[Path]:
        stops, frames = self._stops(), self.settings.frames
        count = 1 + (len(stops) - 1) * (frames - 1)
        if not 1 < count <= MOST_FRAMES:
            what = "groups" if is_by_group(self.settings) else "objects"
            raise InputError(
                f"a morph takes two or more {what}, and up to {MOST_FRAMES:,} frames; these are {len(stops)} "
                f"in {count:,}. only=[a,b] chooses them"
            )
        if self.settings.filetype == "gif":
            check_gif_size(self.aligner.size, count)
        make = self._average if is_by_group(self.settings) else self._aligned
        pictures = (picture for _, picture in self._readable(enumerate(stops), make, least=2))
        stream = self._counted(morph(pictures, frames), count)
        if f".{self.settings.filetype}" in ANIMATIONS:
            name = f"morph.{self.settings.filetype}"
            save_animation(self.folder.waiting / name, stream, self.settings.rate)
            self.folder.finish([self.folder.path / name], None, {})
            return [self.folder.path / name]
        digits = len(str(count))
        made = [(self.folder.add(f"{n:0{digits}}", each), each.points) for n, each in enumerate(stream, 1)]
        landmarks = self._landmarks(made)
        self.folder.finish(landmarks.paths, landmarks, {})
        return landmarks.paths

    def _groups(self) -> dict[str, list[int]]:
        groups: dict[str, list[int]] = {}
        names = self.objects.data.groups
        for row in dict.fromkeys(self.objects.chosen):
            groups.setdefault(names[row] if names else "average", []).append(row)
        return groups

    def _stops(self) -> list[list[int]]:
        """The rows of each picture that a morph passes through. `only` may come back to one."""
        names, chosen = self.objects.data.groups, self.objects.chosen
        if names is None:
            return [[row] for row in chosen]
        groups = self._groups()
        order = (
            groups if self.settings.only is None else [name for name, _ in groupby(names[n] for n in chosen)]
        )
        return [groups[name] for name in order]

    def _average(self, rows: list[int]) -> Picture:
        options = {"own_shape": self.settings.own_shape, "problems": self.problems, "progress": self.progress}
        return self.aligner.average(rows, **options)

    def _aligned(self, rows: list[int]) -> Picture:
        try:
            return self.aligner.align(rows[0])
        except InputError as error:
            self.problems[rows[0]] = str(error)
            raise

    def _readable(
        self, named_rows: Iterable[tuple[Any, list[int]]], make: Callable[[list[int]], Picture], least: int
    ) -> Iterator[tuple[Any, Picture]]:
        """The picture of each set of rows that has an image which can be read. It takes `least` of them."""
        count = 0
        for name, rows in named_rows:
            try:
                picture = make(rows)
            except InputError:
                if not self.problems.keys() >= set(rows):  # the error is not about its images
                    raise
            else:
                count += 1
                yield name, picture
        if count < least:
            raise InputError(f"too few images can be read; {next(iter(self.problems.values()))}")

    def _counted(self, frames: Iterable[Picture], count: int) -> Iterator[Picture]:
        for done, frame in enumerate(frames, 1):
            self.progress("morphing", done, count)
            yield frame

    def _landmarks(self, made: list[tuple[Path, torch.Tensor]]) -> Dataset:
        """From each picture's path and (P, 2) points."""
        (paths, points), data = zip(*made), self.objects.data
        return Dataset(list(paths), torch.stack(points), data.names, lines=data.lines, curves=data.curves)
