"""Print pip constraints that hold each dependency at the lowest version that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for requirements in (project["dependencies"], *project["optional-dependencies"].values()):
    for requirement in requirements:
        if floor := re.match(r"([\w.-]+)(?:\[.*\])?\s*>=\s*([\w.]+)", requirement):
            print(f"{floor[1]}=={floor[2]}")
