"""SLEAP's .slp, through sleap-io. It is HDF5 and JSON, so loading runs no code.

A dataset is made of image files, so the labelled frames of videos are saved as such beside the .slp.
"""

import os
import zlib
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from torchaam.data.formats.lines import Lines
from torchaam.data.formats.record import WRITTEN_BY, Record, no_points
from torchaam.data.images.writing import write_png
from torchaam.errors import InputError
from torchaam.extras import require_extra
from torchaam.files import atomic

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")  # those that SLEAP opens


def sleap_io() -> Any:
    require_extra("a SLEAP file", "sleap")
    import sleap_io

    return sleap_io


def read(path: Path) -> list[Record]:
    library = sleap_io()
    try:
        # Videos stay closed: one may be named by a web address, which must not be visited.
        return _records(library.load_slp(os.path.abspath(path), open_videos=False), path)
    except InputError:
        raise
    except Exception as error:  # h5py and sleap-io raise many kinds
        raise InputError(f"{path}: not a SLEAP file that can be read ({str(error)[:200]})") from error


def _records(labels: Any, path: Path) -> list[Record]:
    is_ours, records = labels.provenance.get("description") == WRITTEN_BY, []
    numbers = {id(video): number for number, video in enumerate(labels.videos, 1)}
    predicted = any(frame.predicted_instances for frame in labels.labeled_frames)
    notes = ("predicted instances are no labels; left out",) * predicted
    frames = [frame for frame in labels.labeled_frames if frame.user_instances]
    for frame in sorted(frames, key=lambda frame: (numbers[id(frame.video)], frame.frame_idx)):
        video, index = frame.video, int(frame.frame_idx)
        blank = Record(f"{path}, video {numbers[id(video)]}, frame {index}", "", no_points(), notes=notes)
        if isinstance(video.filename, list) and "crop" not in video.backend_metadata:
            blank.image, blank.literal = str(video.filename[index]), is_ours
            blank.exif = "stored" if is_ours else None
        else:
            try:
                blank.image, blank.exact_image = _frame_file(video, index, path), True
                blank.notes += (f"its labelled frames are kept as images in {_frames_folder(path)}",)
            except InputError as error:
                blank.problem = str(error)
        for number, instance in enumerate(frame.user_instances, 1):
            skeleton = instance.skeleton
            points = np.array(instance.numpy(), float)  # NaN where SLEAP calls a point not visible
            names, lines = list(skeleton.node_names), tuple(map(tuple, skeleton.edge_inds))
            records.append(replace(blank, points=points, names=names, lines=lines, number=number))
    return records or [Record(str(path), "", no_points(), notes=notes)]


def _frames_folder(path: Path) -> Path:
    return path.with_suffix(".frames")


def _frame_file(video: Any, index: int, path: Path) -> str:
    """The PNG of a frame, which is made unless it is there from an earlier loading."""
    named = video.filename[index] if isinstance(video.filename, list) else video.filename
    places = (path.parent / named, path.parent / PureWindowsPath(named).name)  # projects get moved
    source = next((os.path.abspath(place) for place in places if os.path.isfile(place)), None)
    if source is None:
        raise InputError(
            f"{path}: its video {named} is not found; put it beside the file, or export a labels package"
        )
    # The name changes with the video, so that labels never land on the frames of another one.
    status, settings = os.stat(source), video.backend_metadata
    version = repr((status.st_size, status.st_mtime_ns, settings.get("dataset"), settings.get("crop")))
    file = _frames_folder(path) / f"{Path(source).stem}-{zlib.crc32(version.encode()):08x}-{index:06d}.png"
    if not file.exists():
        try:
            if isinstance(video.filename, list):
                raise ValueError("it is a crop of images; export a labels package")
            if not video.is_open:
                video.open(source)
            pixels = np.asarray(video[index])
            with atomic(file) as partial:
                write_png(partial, pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
        except Exception as error:  # each of sleap-io's decoders has its own kinds
            raise InputError(f"{path}: cannot save frames of {source} in {file.parent} ({error})") from error
    return os.path.abspath(file)


def can_open(image: str) -> bool:
    return image.lower().endswith(_IMAGE_SUFFIXES) and os.path.isfile(image)


def write(path: Path, records: list[Record], names: list[str], lines: Lines) -> None:
    """SLEAP takes a list of images for a video, so there is one for each size."""
    library = sleap_io()
    skeleton = library.Skeleton(list(names), edges=[(names[first], names[second]) for first, second in lines])
    by_size: dict[Any, dict[str, list[Any]]] = {}
    for record in records:
        instances = by_size.setdefault(record.size, {}).setdefault(os.path.abspath(record.image), [])
        instances.append(library.Instance.from_numpy(record.points, skeleton=skeleton))
    frames = []
    for images in by_size.values():
        video = library.Video.from_filename(list(images))
        frames += [library.LabeledFrame(video, index, each) for index, each in enumerate(images.values())]
    labels = library.Labels(frames, skeletons=[skeleton], provenance={"description": WRITTEN_BY})
    library.save_slp(labels, str(path), verbose=False)
