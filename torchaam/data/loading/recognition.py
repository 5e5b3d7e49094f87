"""Which annotation files a path stands for, and their format."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from torchaam.data.findings import Findings
from torchaam.data.formats import FORMATS, coco, csv_columns, deeplabcut, sliders
from torchaam.data.formats.table import SPREADSHEETS, read_table
from torchaam.data.formats.text import read_text
from torchaam.data.images import IMAGE_SUFFIXES, image_stem
from torchaam.data.images.finding import is_image_file
from torchaam.data.paths import list_files, natural_key, some, suffix_of
from torchaam.errors import InputError
from torchaam.extras import has_extra, needs_extra

_BY_SUFFIX = {
    spec.suffix: [name for name in FORMATS if FORMATS[name].suffix == spec.suffix]
    for spec in FORMATS.values()
} | {".tsv": ["csv"], ".yml": ["ultralytics"]}
_OWN_SUFFIXES = (".pts", ".asf", ".ljson", ".tps")  # files that are annotations, whatever they hold
# Of labelling tools and of array libraries: DeepLabCut, NTSYS, Slicer, ImageJ and others.
_DATA_SUFFIXES = {
    *(".h5", ".hdf5", ".nwb", ".nts", ".dta", ".fcsv", ".roi", ".pp", ".lmk", ".land"),
    *(".mat", ".npy", ".npz", ".pkl", ".pickle", ".parquet", ".rds", ".rdata", *SPREADSHEETS),
}
# Documents, programs and settings may speak of landmarks, or list numbers, without being labels.
_OTHER_SUFFIXES = (
    *(".html", ".md", ".py", ".ipynb", ".r", ".m", ".log", ".yaml", ".yml"),
    *(".safetensors", ".project", ".project-journal"),
)
_LIKE_LABELS = re.compile(
    rb'[<"](landmarks?|key_?points?\w*|points|shapes|regions|annotations?|skeleton|markups)\b'
    rb"|(-?[\d.]{1,24}[ \t,;\r\n]+){6}",
    re.IGNORECASE,
)
_SNIFFED_BYTES = 4096
_PREDICTIONS = ("predictions.csv", "predictions.partial.csv")


def recognise(path: Path, format: str | None, findings: Findings) -> tuple[str, list[Path]]:
    """The format and the files of a dataset. Other files that look like labels are noted."""
    if not os.path.exists(path):
        raise InputError(f"{path}: no such file or folder")
    if not path.is_dir():
        format = format or _format_of(str(path))
        if format is None:
            raise InputError(
                f"{path}: not one of the formats {', '.join(FORMATS)}; set format= if it is such a file"
            )
        return format, [path]
    suffixes = {file: suffix_of(file) for file in list_files(path, None)}
    known = {
        file: kind
        for file, suffix in suffixes.items()
        if suffix in _BY_SUFFIX and (kind := _format_of(file, strict=True))
    }
    if has_extra("hdf5"):  # DeepLabCut saves an .h5 beside each CSV. Only one without its CSV is needed.
        twins = {os.path.splitext(file)[0] for file in known}
        tables = [file for file, suffix in suffixes.items() if suffix == ".h5" and _is_collected(file)]
        known |= {file: "deeplabcut" for file in tables if os.path.splitext(file)[0] not in twins}
    meant = {file: kind for file, kind in known.items() if format in (None, kind)}
    meant = {file: kind for file, kind in meant.items() if not FORMATS[kind].yields} or meant
    unknown, results = _like_labels(suffixes, known), _results(known)
    if results >= meant.keys():
        results = set()  # there is nothing else, so they are meant
    found: dict[str, list[str]] = {}
    for file, kind in meant.items():
        if file not in results:
            found.setdefault(kind, []).append(file)
    # Files of the other formats may be exports, so they count only where these are absent.
    own = [kind for kind in found if FORMATS[kind].suffix in _OWN_SUFFIXES]
    kinds = own or list(found)
    if not kinds:
        unread = f". These are in no format that torchaam reads: {some(unknown)}" if unknown else ""
        hint = next(filter(None, map(_hdf_hint, unknown)), "")
        raise InputError(
            f"{path}: no {format or 'annotation'} files there ({', '.join(_BY_SUFFIX)}){unread}{hint}"
        )
    format, chosen = _choose(path, {kind: found[kind] for kind in kinds})
    for file in sorted(results):
        findings.note("predictions among the labels are left out; to add them, list their path too", file)
    for file in sorted(known.keys() - results - set(chosen)):
        hint = f" (format={known[file]} loads it)" if known[file] != format else ""
        findings.note(f"not among the {format} files of the dataset; left out{hint}", file)
    for file in unknown:
        if format == "ultralytics" and suffixes[file] == ".txt":  # its YAML file leads to these
            continue
        findings.note(
            f"may hold labels, but in no format that torchaam reads; left out{_hdf_hint(file)}", file
        )
    return format, [Path(file) for file in chosen]


def _hdf_hint(file: str) -> str:
    if suffix_of(file) not in deeplabcut.HDF_SUFFIXES:
        return ""
    if has_extra("hdf5"):
        return " (if DeepLabCut wrote the .h5, name that file itself)"
    return ". " + needs_extra("DeepLabCut's .h5", "hdf5")


def _results(files: Collection[str]) -> set[str]:
    """The `files` that a command wrote: its predictions.csv, and the other formats beside that."""
    outs = [os.path.dirname(file) for file in files if os.path.basename(file) in _PREDICTIONS]
    starts = tuple(os.path.join(out, name) for out in outs for name in ("predictions.", f"pts{os.sep}"))
    return {file for file in files if file.startswith(starts)}


def _choose(path: Path, found: dict[str, list[str]]) -> tuple[str, list[str]]:
    format, *others = sorted(found, key=lambda kind: (not FORMATS[kind].per_image, -len(found[kind])))
    chosen = sorted(found[format], key=lambda file: natural_key(file.rpartition(".")[0]))
    if others and (not FORMATS[format].per_image or len(found[others[0]]) == len(chosen) > 1):
        raise InputError(f"{path}: holds {' and '.join(found)} files; name one file or set format=")
    if format == "deeplabcut":  # a project also holds machine labels, and copies made for training
        collected = [file for file in chosen if _is_collected(file)]
        chosen = [file for file in collected if "labeled-data" in Path(file).parts] or collected or chosen
    elif len(chosen) > 1 and not FORMATS[format].per_image and format != "tps":
        raise InputError(f"{path}: holds {some(chosen)}; name the one to load, or list several")
    return format, chosen


def _is_collected(file: str) -> bool:
    return os.path.basename(file).startswith("CollectedData")


def _format_of(file: str, strict: bool = False) -> str | None:
    """By the suffix, and by the content where formats share one.

    Unless `strict`, a .csv, .xml or .json that looks like none of its formats is taken for the usual one.
    """
    if suffix_of(file) in deeplabcut.HDF_SUFFIXES:
        return "deeplabcut"
    formats = _BY_SUFFIX.get(suffix_of(file))
    if not formats:
        return None
    try:
        if "csv" in formats:
            table = read_table(
                Path(file), lambda row: deeplabcut.is_header(row) or csv_columns.is_header(row), ""
            )
            return "deeplabcut" if deeplabcut.is_header(table.header) else "csv"
        if not FORMATS[formats[0]].keys:
            return formats[0]
        if os.path.isfile(file):  # opening a pipe would wait for its writer
            # A .txt may be anything, of any length.
            text = _start(file).decode("latin_1") if suffix_of(file) == ".txt" else read_text(Path(file))
            for format in formats:
                if all(key in text for key in FORMATS[format].keys):
                    return format
    except (InputError, OSError):
        if "csv" in formats and _is_collected(file):  # a damaged one must not pass for another kind of file
            return "deeplabcut"
    usual = "csv" if "csv" in formats else formats[0]
    return None if strict or FORMATS[usual].yields else usual


def _like_labels(suffixes: dict[str, str], known: Collection[str]) -> list[str]:
    """The files, other than images and `known` ones, that look like labels by their name or start."""
    others = [file for file in suffixes if file not in known and not is_image_file(file)]
    if not others:
        return []
    images = {_stem(file) for file, suffix in suffixes.items() if suffix in IMAGE_SUFFIXES}
    twins = {os.path.splitext(file)[0] for file in known}  # DeepLabCut saves an .h5 beside each CSV

    def is_like_labels(file: str) -> bool:
        if os.path.splitext(file)[0] in twins and suffixes[file] == ".h5":
            return False
        if suffixes[file] in _DATA_SUFFIXES or _stem(file) in images:
            return True
        is_other = file.lower().endswith((*_OTHER_SUFFIXES, coco.RESULTS_SUFFIX, sliders.SUFFIX))
        return not is_other and _starts_like_labels(file)

    return sorted(filter(is_like_labels, others), key=natural_key)


def _stem(file: str) -> str:
    return image_stem(os.path.splitext(os.path.basename(file))[0]).casefold()


def _starts_like_labels(file: str) -> bool:
    if not os.path.isfile(file):  # opening a pipe would wait for its writer
        return False
    try:
        return _LIKE_LABELS.search(_start(file)) is not None
    except OSError:
        return True  # it cannot be ruled out


def _start(file: str) -> bytes:
    with open(file, "rb") as opened:
        return opened.read(_SNIFFED_BYTES).replace(b"\0", b"")  # UTF-16 has one beside each letter
