"""The parts that `model=deep` adds: frozen backbones, their maps of a crop, and heatmaps on those."""
