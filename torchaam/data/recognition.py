"""Which annotation files a path stands for, and their format."""

from pathlib import Path

from torchaam.data.findings import Findings
from torchaam.data.formats import FORMATS, deeplabcut, plain_csv
from torchaam.data.formats.table import read_table
from torchaam.data.paths import list_files, natural_key, some, suffix_of
from torchaam.errors import InputError

_BY_SUFFIX = {spec.suffix: name for name, spec in FORMATS.items()} | {".tsv": "csv"}
_MARKS = {"dlib": b"<images", "coco": b'"keypoints"'}


def recognise(path: Path, format: str | None, findings: Findings) -> tuple[str, list[Path]]:
    if format is not None and format not in FORMATS:
        raise InputError(f"format={format} is not one of {', '.join(FORMATS)}")
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        format = format or _format_of(str(path))
        if format is None:
            raise InputError(f"{path}: not one of {', '.join(_BY_SUFFIX)}; set format= if it is such a file")
        return format, [path]
    files = list_files(path, _BY_SUFFIX)
    found: dict[str, list[str]] = {}
    # Other suffixes also serve for boxes, settings and results, so they count only where these are absent.
    own = [file for file in files if suffix_of(file) in (".pts", ".asf", ".ljson", ".tps")]
    for file in (
        [file for file in files if suffix_of(file) == FORMATS[format].suffix] if format else own or files
    ):
        if (kind := _format_of(file, strict=True)) and format in (None, kind):
            found.setdefault(kind, []).append(file)
    if not found:
        raise InputError(f"{path}: no {format or 'annotation'} files there ({', '.join(_BY_SUFFIX)})")
    format, *others = sorted(found, key=lambda kind: (not FORMATS[kind].per_image, -len(found[kind])))
    chosen = sorted(found[format], key=lambda file: natural_key(file.rpartition(".")[0]))
    if others and (not FORMATS[format].per_image or len(found[others[0]]) == len(chosen) > 1):
        raise InputError(f"{path}: holds {' and '.join(found)} files; name one file or set format=")
    if format == "deeplabcut":  # a project also holds machine labels, and copies made for training
        collected = [file for file in chosen if Path(file).name.startswith("CollectedData")]
        chosen = [file for file in collected if "labeled-data" in Path(file).parts] or collected or chosen
    elif len(chosen) > 1 and format in ("dlib", "coco", "csv"):
        raise InputError(f"{path}: holds {some(chosen)}; name the one to load")
    for file in sorted({file for group in found.values() for file in group} - set(chosen)):
        findings.note(f"not among the {format} files of the dataset; left out", file)
    return format, [Path(file) for file in chosen]


def _format_of(file: str, strict: bool = False) -> str | None:
    """By the suffix. If `strict`, a .csv, .xml or .json must also look like annotations."""
    format = _BY_SUFFIX.get(suffix_of(file))
    if format == "csv":
        try:
            table = read_table(
                Path(file), lambda row: deeplabcut.is_header(row) or plain_csv.is_header(row), ""
            )
        except InputError:
            return None if strict else format
        return "deeplabcut" if deeplabcut.is_header(table.header) else format
    if strict and format in _MARKS and _MARKS[format] not in Path(file).read_bytes():
        return None
    return format
