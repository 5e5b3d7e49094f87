"""One module per annotation format. None of them imports torch or opens an image."""

from torchaam.data.formats import asf, coco, deeplabcut, dlib_xml, ljson, plain_csv, pts, tps
from torchaam.data.formats.record import Format

FORMATS = {
    "pts": Format(".pts", pts.read, per_image=True, exif="stored", origin=1, to_accept="delete its ok=0"),
    "asf": Format(".asf", asf.read, per_image=True, exif="stored"),
    "ljson": Format(".ljson", ljson.read, per_image=True, exif="stored"),
    "tps": Format(".tps", tps.read, to_accept="make it ok=1 in its COMMENT="),
    "dlib": Format(".xml", dlib_xml.read, exif="stored", to_accept='delete its ignore="1" (key i in imglab)'),
    "coco": Format(".json", coco.read, exif="upright", to_accept='set its "ok" to 1'),
    "deeplabcut": Format(".csv", deeplabcut.read),
    "csv": Format(".csv", plain_csv.read, to_accept="set its ok to 1"),
}
