"""Small label files in the shapes that other tools save them. Each labels a.png, of 100 x 50."""

import json
from html import escape

POINTS = {"nose": (10, 20), "ear": (30.5, 5), "no": (40, 45), "tail": (70, 30)}


def stereomorph(points=POINTS, unit="cm", curves=None):
    def matrix(name, rows):
        head = f"rownames={str(len(rows[0]) > 2).upper()} colnames=FALSE nrow={len(rows)} ncol=2"
        body = "".join("\t\t" + "\t".join(map(str, row)) + "\n" for row in rows)
        return f"\t<{name} type=matrix {head} as.numeric=TRUE >\n{body}\t</{name}>\n"

    def single(name, value):
        return f"\t<{name} type=vector names=FALSE length=1 as.numeric=TRUE >{value}</{name}>\n"

    parts = [
        single("scaling.units", unit) + single("scaling", 0.025),
        matrix("landmarks.pixel", [(name, x, y) for name, (x, y) in points.items()]),
        matrix("landmarks.scaled", [(name, 1, -1) for name in points]),
        "\t<curves.pixel type=list>\n",
        *(matrix(name, rows) for name, rows in (curves or {}).items()),
        "\t</curves.pixel>\n",
    ]
    return f"<shapes type=list>\n{''.join(parts)}</shapes>\n"


def tem(lines="2\n0\n2\n0 1\n1\n3\n1 2 3\n"):
    return "4\n" + "".join(f"{x}\t{y}\n" for x, y in POINTS.values()) + lines


def shapes(points=POINTS, group=None, kind="point"):
    return [
        {"label": name, "points": [at] if kind == "point" else at, "group_id": group, "shape_type": kind}
        for name, at in points.items()
    ]


def labelme(shapes, image="a.png"):
    size = {"imageData": None, "imageHeight": 50, "imageWidth": 100}
    return json.dumps({"version": "5.5.0", "shapes": shapes, "imagePath": image} | size, indent=2)


def cvat_points(points=POINTS, more="", **flags):
    return "".join(
        f'<points label="{name}" points="{x},{y}" {flags.get(name, "")} {more}>\n</points>\n'
        for name, (x, y) in points.items()
    )


def cvat(content):
    svg = '<line data-type="edge" data-node-from="4" data-node-to="2"></line>'
    svg += "".join(f'<circle data-node-id="{n}" data-label-name="{p}"/>' for n, p in enumerate(POINTS, 1))
    labels = f"<label><name>mouse</name><type>skeleton</type><svg>{escape(svg, False)}</svg></label>"
    labels += "".join(f"<label><name>{name}</name><parent>mouse</parent></label>" for name in POINTS)
    return (
        f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<meta><job><labels>{labels}</labels></job>'
        f'</meta>\n<image id="0" name="a.png" width="100" height="50">\n{content}</image>\n</annotations>\n'
    )


def regions(points=POINTS, prefix="", **more):
    return [
        {"id": prefix + name, "type": "keypointlabels", **more}
        | {"value": {"x": x, "y": 2 * y, "width": 0.2, "keypointlabels": [name]}}
        for name, (x, y) in points.items()
    ]


def label_studio(*results, image="/data/upload/3/0a1b2c3d-a.png"):
    annotations = [{"result": result, "was_cancelled": False} for result in results]
    return json.dumps([{"id": 7, "data": {"img": image, "note": "x"}, "annotations": annotations}], indent=2)


def ultralytics_row(flags=("2", "2", "2", "2")):
    points = (f"{x / 100} {y / 50} {flag}" for (x, y), flag in zip(POINTS.values(), flags))
    return f"0 0.4 0.5 0.7 0.9 {' '.join(points)}\n"


FILES = {
    "a.txt": stereomorph(curves={"rim": [(10, 20), (11, 20), (12, 21)]}),
    "a.tem": tem(),
    "a.json": labelme(shapes() + shapes({"mouse": [(5, 2), (75, 48)]}, kind="rectangle")),
    "cvat.xml": cvat(f'<skeleton label="mouse">\n{cvat_points()}</skeleton>\n'),
    "tasks.json": label_studio(regions()),
}
