"""One module per annotation format. None of them imports torch."""

from torchaam.data.formats import (
    asf,
    coco,
    cvat,
    deeplabcut,
    dlib_xml,
    label_studio,
    labelme,
    ljson,
    plain_csv,
    pts,
    sleap,
    stereomorph,
    tem,
    tps,
    ultralytics,
)
from torchaam.data.formats.record import Format

FORMATS = {
    "pts": Format(".pts", pts.read, per_image=True, exif="stored", origin=1, to_accept="delete its ok=0"),
    "asf": Format(".asf", asf.read, per_image=True, exif="stored"),
    "ljson": Format(".ljson", ljson.read, per_image=True, exif="stored"),
    "tps": Format(".tps", tps.read, to_accept="make it ok=1 in its COMMENT="),
    "dlib": Format(
        ".xml",
        dlib_xml.read,
        exif="stored",
        to_accept='delete its ignore="1" (key i in imglab)',
        keys=("<images",),
    ),
    "coco": Format(
        ".json", coco.read, exif="upright", to_accept='set its "ok" to 1', keys=('"keypoints"', '"images"')
    ),
    "deeplabcut": Format(".csv", deeplabcut.read),
    "csv": Format(".csv", plain_csv.read, to_accept="set its ok to 1"),
    "stereomorph": Format(".txt", stereomorph.read, per_image=True, keys=("<shapes type=",), yields=True),
    "tem": Format(".tem", tem.read, per_image=True, yields=True, plain_curves=True),
    "labelme": Format(
        ".json", labelme.read, per_image=True, exif="upright", keys=('"shapes"', '"imagePath"'), yields=True
    ),
    "cvat": Format(".xml", cvat.read, exif="upright", keys=("<annotations", "label="), yields=True),
    "labelstudio": Format(".json", label_studio.read, keys=('"keypointlabels"',), yields=True),
    "sleap": Format(".slp", sleap.read, yields=True),
    "ultralytics": Format(".yaml", ultralytics.read, keys=("kpt_shape",), yields=True),
}
