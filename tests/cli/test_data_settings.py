import csv

from PIL import Image

from torchaam.cli.main import main


def test_the_settings_reach_the_loader(tmp_path):
    for name in ("a.png", "b.png"):
        Image.new("L", (60, 60)).save(tmp_path / name)
    header = "file,x1,y1,x2,y2,x3,y3,x4,y4\n"
    (tmp_path / "one.csv").write_text(header + "a.png,0,0,50,9,50,50,9,50\ngone.png,5,6,50,9,50,50,9,50\n")
    (tmp_path / "two.csv").write_text(header + "b.png,5,6,50,9,50,50,9,50\nb.png,6,6,50,9,50,50,9,50\n")
    out = tmp_path / "out" / "joined.csv"
    convert = [
        "convert",
        f"data.path=[{tmp_path / 'one.csv'},{tmp_path / 'two.csv'}]",
        f"data.images=[null,{tmp_path}]",
        "format=csv",
        f"out={out}",
    ]
    assert main(convert) != 0
    assert main([*convert, "data.skip_missing=true", "data.repeats=last", "data.placeholders=false"]) == 0
    rows = csv.DictReader(out.read_text().splitlines())
    assert [(row["image"], round(float(row["x0"]))) for row in rows] == [("a.png", 0), ("b.png", 6)]
