import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")


@pytest.mark.parametrize("capability", [80, 90])
def test_the_compiled_kernels_pass_their_trials(capability, tmp_path):
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), str(capability)]
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    run = subprocess.run(command, env=env, capture_output=True, text=True)
    if "NotImplementedError" in (cause := run.stderr.strip().rpartition("\n")[2]):
        pytest.skip(f"this Triton uses an instruction that ptx.py lacks ({cause})")
    assert run.returncode == 0, run.stderr
    kernels = [json.loads(line) for line in run.stdout.splitlines()]
    assert {each["name"] for each in kernels} == {"_describe", "_sample", "_locate", "_move"}
    for each in kernels:
        assert each["target"] == f"sm_{capability}" and not each["has_tf32"], each
        assert each["spilled"] <= 8, each  # bytes; some releases of ptxas spill so many to fit in more warps
        assert each["registers"] <= 128, each  # so that a multiprocessor holds 16 warps or more
