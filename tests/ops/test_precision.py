"""In a process of its own, since torch remembers which of its two settings a program has used."""

import subprocess
import sys

SCRIPT = """
import torch
from torchaam.ops.precision import full_precision
backends, cuda = torch.backends, torch.device("cuda")
matmuls = backends.cuda.matmul, backends.mkldnn.matmul

def state():
    values = [backends.fp32_precision, *(each.fp32_precision for each in matmuls)]
    for read in torch.get_float32_matmul_precision, lambda: matmuls[0].allow_tf32:
        try:
            values.append(read())
        except RuntimeError:
            values.append("unreadable")
    return values

def is_exact():
    return not matmuls[0].allow_tf32 and all(each.fp32_precision in ("none", "ieee") for each in matmuls)

def reset():
    torch.set_float32_matmul_precision("highest")
    for each in backends, *matmuls:
        each.fp32_precision = "none"

for setting in [
    "pass",
    "matmuls[0].allow_tf32 = True",
    "matmuls[0].fp32_precision = 'tf32'",
    "torch.set_float32_matmul_precision('high')",
    "torch.set_float32_matmul_precision('medium')",
    "backends.fp32_precision = 'tf32'",
]:
    reset()
    exec(setting)
    before = state()
    with full_precision(cuda):
        assert is_exact(), setting
    assert state() == before, (setting, before, state())

backends.fp32_precision = "ieee"  # what was inherited is still inherited
assert is_exact()

reset()
matmuls[0].allow_tf32 = True
first, second = full_precision(cuda), full_precision(cuda)  # as two threads would overlap
first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
assert is_exact()
second.__exit__(None, None, None)
assert matmuls[0].allow_tf32
"""


def test_reduced_precision_is_turned_off_and_restored_as_it_was():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
