import imagecodecs
import numpy as np
import pytest

from tests.data.images.support import largest_difference, noise, smooth
from torchaam.data.images import find_images, image_size, read_header, read_image
from torchaam.errors import InputError

pydicom = pytest.importorskip("pydicom")
uid = pydicom.uid
FRAMES = noise(3, 34, 40, dtype="u2") >> 4
ENCODERS = {
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(frame, lossless=True, bitspersample=12),
    uid.JPEGLossless: lambda frame: imagecodecs.ljpeg_encode(frame, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k", reversible=True),
}


def tagged(pixels=FRAMES[0], kind="MONOCHROME2", **values):
    tags = pydicom.Dataset()
    tags.SOPClassUID = uid.SecondaryCaptureImageStorage
    tags.set_pixel_data(pixels, kind, 8 if pixels.itemsize == 1 else 12)
    tags.update(values)
    return tags


def compressed(tags, syntax, frames, **options):
    tags.file_meta.TransferSyntaxUID = syntax
    tags.PixelData = pydicom.encaps.encapsulate(list(map(bytes, frames)), **options)
    tags["PixelData"].VR = "OB"
    return tags


def saved(tags, path):
    tags.save_as(path, enforce_file_format=True)
    return path


@pytest.mark.parametrize("kind", ["MONOCHROME1", "MONOCHROME2"])
def test_larger_is_brighter(tmp_path, kind):
    path = saved(tagged(kind=kind), tmp_path / "a.dcm")
    assert image_size(path) == (34, 40)
    assert np.array_equal(read_image(path), 4095 - FRAMES[0] if kind == "MONOCHROME1" else FRAMES[0])


@pytest.mark.parametrize(
    "syntax", [uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless]
)
def test_frames_are_pages(tmp_path, syntax):
    tags = tagged(FRAMES)
    if syntax.is_compressed:
        tags.compress(syntax)
    tags.file_meta.TransferSyntaxUID = syntax
    pages = find_images(saved(tags, tmp_path / "IM01"))
    assert [page.name for page in pages] == ["IM01#page1", "IM01#page2", "IM01#page3"]
    assert np.array_equal(list(map(read_image, pages)), FRAMES)


@pytest.mark.parametrize("fragments, has_table", [(1, False), (2, True), (3, False)])
@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_lossless_compression(tmp_path, syntax, fragments, has_table):
    frames = map(ENCODERS[syntax], FRAMES)
    tags = compressed(tagged(FRAMES), syntax, frames, fragments_per_frame=fragments, has_bot=has_table)
    path = saved(tags, tmp_path / "a.dcm")
    assert np.array_equal(list(map(read_image, find_images(path))), FRAMES)
    path.write_bytes(path.read_bytes()[:-100])
    first, _, last = find_images(path)
    assert np.array_equal(read_image(first), FRAMES[0])
    with pytest.raises(InputError, match="ends early"):
        read_image(last)


def test_signed_lossless_jpeg(tmp_path):
    signed = FRAMES[0].astype("i2") - 2048
    frame = ENCODERS[uid.JPEGLosslessSV1](signed.view("u2") & 4095)
    path = saved(compressed(tagged(signed), uid.JPEGLosslessSV1, [frame]), tmp_path / "a.dcm")
    assert np.array_equal(read_image(path), signed)


def test_colour_jpeg(tmp_path):
    tags = tagged(smooth(), "RGB", PhotometricInterpretation="YBR_FULL_422")
    tags = compressed(tags, uid.JPEGBaseline8Bit, [imagecodecs.jpeg8_encode(smooth(), 95)])
    assert largest_difference(read_image(saved(tags, tmp_path / "a.dcm"), colour=True), smooth()) < 8


def test_files_with_no_extension_or_preamble(tmp_path, caplog):
    whole = saved(tagged(), tmp_path / "1.2.840.5").read_bytes()
    (tmp_path / "IM1").write_bytes(whole[128:])
    (tmp_path / "IM2").write_bytes(whole[132:])
    for name, is_implicit in (("IM3.dcm", True), ("IM4", False)):
        bare = pydicom.Dataset(dict(tagged().items()))
        bare.save_as(tmp_path / name, implicit_vr=is_implicit)
    (tmp_path / "README").write_text("Scans of the second visit. " * 10)
    report = tagged(SOPClassUID=uid.BasicTextSRStorage)
    del report.Rows, report.PixelData
    for name in ("DICOMDIR", "SR1"):
        saved(report, tmp_path / name)
    found = find_images(tmp_path)
    assert [path.name for path in found] == ["1.2.840.5", "IM1", "IM2", "IM3.dcm", "IM4"]
    assert all(np.array_equal(read_image(path), FRAMES[0]) for path in found)
    assert caplog.messages == ["Not read (DICOM files that hold no image): SR1"]


def item(**values):
    tags = pydicom.Dataset()
    tags.update(values)
    return [tags]


@pytest.mark.parametrize(
    "values, scale",
    [
        ({}, None),
        ({"PixelSpacing": [0.1, 0.1], "ImagerPixelSpacing": [0.14, 0.14]}, 0.1),
        ({"ImagerPixelSpacing": [0.14, 0.14]}, 0.14),
        ({"ImagerPixelSpacing": [0.14, 0.14], "EstimatedRadiographicMagnificationFactor": 1.4}, 0.1),
        ({"SharedFunctionalGroupsSequence": item(PixelMeasuresSequence=item(PixelSpacing=[2, 2]))}, 2),
        ({"PerFrameFunctionalGroupsSequence": item(PixelMeasuresSequence=item(PixelSpacing=[3, 3]))}, 3),
        (
            {
                "SequenceOfUltrasoundRegions": item(
                    PhysicalUnitsXDirection=3,
                    PhysicalUnitsYDirection=3,
                    PhysicalDeltaX=0.02,
                    PhysicalDeltaY=0.02,
                )
            },
            0.2,
        ),
        ({"PixelSpacing": [0.1, 0.2]}, None),  # no one number turns its pixels into millimetres
        ({"PixelSpacing": [0, 0]}, None),
        ({"PixelSpacing": 0.1}, None),
    ],
)
def test_pixel_spacing(tmp_path, values, scale):
    assert read_header(saved(tagged(**values), tmp_path / "a.dcm")).scale == pytest.approx(scale)


@pytest.mark.parametrize(("stored", "spacing"), [([0.1, 0.2], (0.2, 0.1)), ([0.1, 0], None)])
def test_dicom_gives_the_spacing_down_before_that_across(tmp_path, stored, spacing):
    assert read_header(saved(tagged(PixelSpacing=stored), tmp_path / "a.dcm")).spacing == spacing
