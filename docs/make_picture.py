"""Draw the README's picture. Run it in a folder in which you have followed the walk-throughs."""

from pathlib import Path

from PIL import Image

from torchaam.files import atomic

DOCS = Path(__file__).parent
PANELS = [DOCS / "label.png", "runs/shapes/components.png", "runs/patients/overlays/xray_24.png.png"]
HEIGHT, GAP = 400, 24


def main() -> None:
    panels = [Image.open(name).convert("RGB") for name in PANELS]
    widths = [round(panel.width * HEIGHT / panel.height) for panel in panels]
    strip, left = Image.new("RGB", (sum(widths) + GAP * (len(panels) - 1), HEIGHT), "white"), 0
    for panel, width in zip(panels, widths):
        strip.paste(panel.resize((width, HEIGHT), Image.Resampling.LANCZOS), (left, 0))
        left += width + GAP
    with atomic(DOCS / "overview.png") as partial:
        strip.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(partial, optimize=True)


if __name__ == "__main__":
    main()
