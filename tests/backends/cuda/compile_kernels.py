"""Compile the kernels for a GPU that need not be there, and print what each uses as a line of JSON.

Its argument is the compute capability, such as 90. Triton's interpreter must be off.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from torchaam.backends.cuda import kernels
from torchaam.model.features import HOG
from torchaam.model.samplers import PatchSampler
from torchaam.ops.images import BlockGrid, PackedImages


def report(kernel, grid):
    def compile_only(*args, **kwargs):
        compiled = kernel.warmup(*args, grid=grid, **kwargs)
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            file.write(compiled.asm["cubin"])
            file.flush()
            command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
            usage = dict(
                re.findall(r"\b(REG|STACK|LOCAL):(\d+)", subprocess.check_output(command, text=True))
            )
        line = {
            "name": compiled.name,
            "target": re.search(r"\.target (sm_\d+)", compiled.asm["ptx"])[1],
            "registers": int(usage["REG"]),
            "spilled": int(usage["STACK"]) + int(usage["LOCAL"]),
            "has_tf32": "tf32" in compiled.asm["ptx"].lower(),
        }
        print(json.dumps(line))

    return compile_only


if __name__ == "__main__":
    target = GPUTarget("cuda", int(sys.argv[1]), 32)
    driver = SimpleNamespace(
        get_current_device=lambda: 0, get_current_stream=lambda device: 0, get_current_target=lambda: target
    )
    triton.runtime.driver.set_active(driver)
    triton.JITFunction.__getitem__ = report

    images = PackedImages.of([np.zeros((9, 9), np.uint8)], torch.device("cpu"))
    viewed = PackedImages(images.pixels.float(), images.table, torch.eye(2)[None])
    blocks, points = torch.zeros(1, 3, 3, 2), torch.zeros(1, 3, 2)
    kernels.describe(images, HOG(13, 3, 0.5, torch.zeros(3, 72)), BlockGrid(blocks, 13))
    kernels.describe(viewed, HOG.of(25, 6), BlockGrid(blocks, 25))
    kernels.sample(images, points, 0)
    kernels.locate(points, points[0], PatchSampler.on(torch.arange(3), 0.1, 13))
    kernels.move(points, points, torch.zeros(1, 4))
