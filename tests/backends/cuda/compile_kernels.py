"""Compile the kernels for a GPU that need not be there, and run their trials on the compiled code.

Prints what each kernel uses as a line of JSON. Its argument is the compute capability, such as 90.
Triton's interpreter must be off.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import ptx
import torch
import triton
from triton.backends.compiler import GPUTarget

from torchaam.backends.cuda import trials


def usage_of(compiled):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = dict(re.findall(r"\b(REG|STACK|LOCAL):(\d+)", subprocess.check_output(command, text=True)))
    return {
        "name": compiled.name,
        "target": re.search(r"\.target (sm_\d+)", compiled.asm["ptx"])[1],
        "registers": int(usage["REG"]),
        "spilled": int(usage["STACK"]) + int(usage["LOCAL"]),
        "has_tf32": "tf32" in compiled.asm["ptx"].lower(),
    }


def emulated(kernel, grid):
    def launch(*args, **kwargs):
        compiled = kernel.warmup(*args, grid=grid, **kwargs)
        ptx.run(compiled, grid, args)
        print(json.dumps(usage_of(compiled)))

    return launch


def compile_for(capability):
    target = GPUTarget("cuda", capability, 32)
    driver = SimpleNamespace(
        get_current_device=lambda: 0, get_current_stream=lambda device: 0, get_current_target=lambda: target
    )
    triton.runtime.driver.set_active(driver)
    triton.JITFunction.__getitem__ = emulated


if __name__ == "__main__":
    compile_for(int(sys.argv[1]))
    for trial, *variant in (
        (trials.hog, torch.uint8, False, 13, 3, True),
        (trials.hog, torch.float32, True, 25, 6, False),
        (trials.sampling, torch.uint8, False),
        (trials.poses,),
    ):
        trials._tried(trial, torch.device("cpu"), tuple(variant))
