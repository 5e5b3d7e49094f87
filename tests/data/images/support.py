import numpy as np


def noise(*shape, dtype=np.uint8, seed=0):
    """Over the whole range of a type of whole numbers, and from 0 to 1 for floats."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "f":
        return random.random(shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def smooth(height=48, width=64):
    """RGB that lossy formats keep well, and that no flip or turn leaves alike."""
    y, x = np.indices((height, width))
    return np.dstack([40 + 180 * x / width, 40 + 180 * y / height, 200 - 60 * x / width]).astype(np.uint8)


def largest_difference(found, expected):
    assert found.shape == expected.shape
    return np.abs(found.astype(float) - expected).max()


def xmp(orientation, as_attribute=True):
    value = f' tiff:Orientation="{orientation}">' if as_attribute else ">"
    value += "" if as_attribute else f"<tiff:Orientation>{orientation}</tiff:Orientation>"
    return f"<x:xmpmeta><rdf:RDF><rdf:Description{value}</rdf:Description></rdf:RDF></x:xmpmeta>".encode()


def upright(stored, orientation):
    """EXIF's table, written with NumPy's own turns."""
    mirrored = stored[:, ::-1] if orientation in (2, 4, 5, 7) else stored
    return np.rot90(mirrored, {1: 0, 2: 0, 3: 2, 4: 2, 5: 1, 6: 3, 7: 3, 8: 1}[orientation])
