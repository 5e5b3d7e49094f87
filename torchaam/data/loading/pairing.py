"""Each record with its image."""

import filecmp
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from torchaam.data.findings import Findings
from torchaam.data.formats import pts
from torchaam.data.formats.record import Format, Record
from torchaam.data.images import image_file, list_images
from torchaam.data.loading.options import Options
from torchaam.data.matching import ImageFinder, as_written, match_names
from torchaam.data.paths import natural_key, some
from torchaam.data.shapes import MIN_LANDMARKS

GO_ON = "skip_missing=true goes on without it"


def with_images(
    by_folder: dict[str, list[Record]],
    spec: Format,
    finder: ImageFinder,
    options: Options,
    findings: Findings,
) -> tuple[list[Record], set[str]]:
    """The labelled records whose image exists, with its path in place of its name; and all images named.

    With `shapes_only`, so are doubtful fits, and the records that have no image and need none.
    """
    recorded = _recorded_images(by_folder) if spec.suffix == ".pts" else {}
    if finder.is_given:  # the labels' own folders tell a/1.pts from b/1.pts
        for folder, records in by_folder.items():
            for record in records:
                if record.optional_image:
                    record.image = os.path.join(os.path.abspath(folder), recorded.get(record, record.image))
        by_folder = {"": [record for records in by_folder.values() for record in records]}
    kept: list[Record] = []
    named: set[str] = set()
    for folder, records in by_folder.items():
        candidates = _candidates(records, folder, finder, recorded)
        if options.shapes_only and not finder.is_given and 2 * sum(map(bool, candidates)) < len(records):
            # Most have no image, so the few that are found are likely namesakes, as of ID=1.
            candidates = [[] if can_do_without_image(r, options) else c for r, c in zip(records, candidates)]
        named.update(file for found in candidates for file in found)
        hint = "" if finder.is_given or any(candidates) else "set images= to its folder; "
        lost, start = [], len(kept)
        for record, found in zip(records, candidates):
            if options.shapes_only and not record.ok:
                record.ok, record.extras = True, replace(record.extras, doubtful=True)
            if not _is_labelled(record) and (record.ok or len(record.points)):
                findings.note(f"fewer than {MIN_LANDMARKS} labelled points; left out", record.source)
            elif not record.ok:
                findings.note(
                    f"marked as not ok; left out. Once it is right, {spec.to_accept}", record.source
                )
            elif len(found) == 1:
                record.image = found[0]
                kept.append(record)
            elif can_do_without_image(record, options):
                record.image = os.path.join(folder, record.image.replace("\\", "/"))
                kept.append(record)
            elif found:
                choice = f"{some(sorted(found))}; set images= or remove one"
                findings.problems.append(f"{record.source}: the image could be {choice}")
            else:
                lost.append(record)
        _report_lost(lost, kept[start:], hint, options.skip_missing, findings)
    return kept, named


def can_do_without_image(record: Record, options: Options) -> bool:
    """Points that are fractions of an image's sides have a shape only once its size is known."""
    return options.shapes_only and bool(record.size or not record.fractions)


def _recorded_images(by_folder: dict[str, list[Record]]) -> dict[Record, str]:
    """Where the images of .pts files were when torchaam wrote them."""
    recorded: dict[Record, str] = {}
    for folder, records in by_folder.items():
        index = pts.read_index(Path(folder))
        for record in records:
            if (entry := index.get(os.path.basename(record.source))) and entry.image:
                recorded[record] = entry.image
    return recorded


def _candidates(
    records: list[Record], folder: str, finder: ImageFinder, recorded: dict[Record, str]
) -> list[list[str]]:
    """Per record, the images that it may mean."""
    searched = [r for r in records if finder.is_given or not (r.exact_image or r in recorded)]
    matches = finder.find([record.image for record in searched], folder)
    found = {record: matches[record.image] for record in searched}
    for record in records:
        if record in found:
            continue
        file = as_written(recorded.get(record, record.image), folder)
        found[record] = [file] if file else []
        if record in recorded and (beside := finder.beside(record.image, folder)):
            # The image was moved or copied to its label, or else a namesake lies there.
            is_copy = file and len(beside) == 1 and _are_copies(file, beside[0])
            found[record] = beside if is_copy else found[record] + beside
    return [found[record] for record in records]


def _are_copies(first: str, second: str) -> bool:
    return filecmp.cmp(image_file(first), image_file(second), shallow=False)


def _is_labelled(record: Record) -> bool:
    labelled = len(record.points) - int(np.isnan(record.points).all(axis=1).sum())
    is_short = 0 < labelled == len(record.points) and not record.by_name  # an error, which is named later
    return labelled >= MIN_LANDMARKS or is_short


def _report_lost(lost: list[Record], kept: list[Record], hint: str, skip: bool, findings: Findings) -> None:
    if lost and not (kept or skip) and all(r.image.isdecimal() and not r.optional_image for r in lost):
        findings.problems.append(
            f"{lost[0].source}: the images {some([record.image for record in lost], 3)} are not found "
            "(set images= to their folder). If they are the frames of a video, "
            "`torchaam label images=VIDEO predictions=RUN` saves those as files, and exports their points"
        )
        return
    named = [record for record in lost if not record.optional_image and not record.exact_image]
    similar = match_names([r.image for r in named], [r.image for r in kept]) if named and not skip else {}
    for record in lost:
        if record.optional_image:
            findings.note("no image of its name; left out", record.source)
        elif skip:
            findings.note("its image is missing; left out", f"{record.source} ({record.image})")
        elif rows := similar.get(record.image):
            other = kept[rows[0]]
            findings.problems.append(
                f"{record.source}: image {record.image!r} not found, unless it is {other.image}, which "
                f"{other.source} labels too. If it is, name it alike in both; if not, {GO_ON}"
            )
        else:
            findings.problems.append(f"{record.source}: image {record.image!r} not found ({hint}{GO_ON})")


def note_unlabelled(folder: Path, named: set[str], findings: Findings) -> None:
    """Note the images in `folder`, or beside the `named` ones, that have no label file."""
    named = {str(image_file(image)) if "#page" in image else image for image in named}
    images = set(list_images(folder))
    for beside in {os.path.dirname(image) for image in named} - {os.path.dirname(image) for image in images}:
        images.update(list_images(beside or os.curdir, depth=0))
    unlabelled = set(map(os.path.abspath, images - named)) - set(map(os.path.abspath, named))
    for image in sorted(unlabelled, key=natural_key):
        findings.note("no labels; left out", image)
