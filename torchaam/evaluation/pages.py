"""Self-contained HTML pages, from the templates beside this file."""

import base64
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from torchaam import __version__
from torchaam.data.dataset import Dataset
from torchaam.data.formats.record import numbered
from torchaam.data.paths import PathLike
from torchaam.errors import InputError
from torchaam.files import atomic_all
from torchaam.viz.style import DOUBTFUL, GOOD, LABEL, RING


def render(template: str, data: Dataset, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("torchaam.evaluation"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"uri": _uri, "figure": _figure, "path": _path}
    environment.globals |= {
        "version": __version__,
        "GOOD": GOOD,
        "DOUBTFUL": DOUBTFUL,
        "LABEL": LABEL,
        "RING": RING,
    }
    values |= {"data": data, "is_named": data.names != numbered(len(data.names))}
    return environment.get_template(template).render(values).encode(errors="replace")


def write_files(folder: PathLike, contents: Mapping[str, bytes | Iterable[bytes]]) -> list[Path]:
    """No file appears until all are written. A large one may come in pieces."""
    paths = [Path(folder, name) for name in contents]
    try:
        with atomic_all(paths) as partials:
            for partial, content in zip(partials, contents.values()):
                with open(partial, "wb") as file:
                    file.writelines([content] if isinstance(content, bytes) else content)
    except OSError as error:
        raise InputError(f"{folder}: cannot write ({error.strerror})") from error
    return paths


def _uri(picture: bytes | np.ndarray) -> str:
    """A PNG file, or pixels, as a data URI."""
    if isinstance(picture, bytes):
        return "data:image/png;base64," + base64.b64encode(picture).decode()
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "JPEG", quality=88, subsampling=0)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def _figure(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float) and np.isfinite(value):
        return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}" if value else "0"
    return "–" if value is None or isinstance(value, float) else str(value)


def _path(strokes: np.ndarray) -> str:
    """SVG path data for dots (M, 2) or lines (M, 2, 2): one element, however many landmarks there are."""
    lines = strokes if strokes.ndim == 3 else np.stack([strokes, strokes], 1)
    lines = lines[np.isfinite(lines).all((1, 2))].reshape(-1, 4) + 0.5
    return "".join("M{:.1f} {:.1f}L{:.1f} {:.1f}".format(*line) for line in lines.tolist())
