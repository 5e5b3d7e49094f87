"""The fused kernel against the tensor ops that define it."""

import copy
import ctypes
import mmap
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
import torch
from numba import types
from torch.testing import assert_close

import torchaam
from torchaam.backends.cpu import compiling, features, records, simd
from torchaam.backends.cpu.backend import CpuKernel
from torchaam.model.cascade import place
from torchaam.model.predictors import LowRankPredictor
from torchaam.ops.images import PackedImages

CPU, KERNEL = torch.device("cpu"), CpuKernel()
BOOSTED = {"name": "boost_pwlin", "rounds": 5}


@pytest.fixture(scope="module")
def odd_sizes(faces):
    """Counts of landmarks, blocks and outputs that fill no whole vector."""
    kept = [0, 8, 16, 30, 36, 45, 48]
    data = replace(faces, points=faces.points[:, kept], names=list("abcdefg"))
    stages = [
        {"pixels": 250, "margin": 0.1, "modes": 3, "input": "residual"},
        {"pixels": 200, "modes": 2, "input": "texture", "predictor": BOOSTED},
        {"sampler": "landmarks", "blocks": 19, "cells": 2, "input": "residual"},
        {"sampler": "patches", "samples": 7, "cells": 2, "probes": 19},
        {"sampler": "patches", "samples": 8, "cells": 3},
    ]
    aam, random = (
        torchaam.train(data, stages, device="cpu", perturbations=5),
        torch.Generator().manual_seed(0),
    )

    def low_rank(groups, values, rank):
        shapes = (groups * 7 * values, rank), (rank, 7 * values), (groups, 7, values, values), (1, 7 * values)
        scales = 0.1, 0.1, 0.3, 0.01
        return LowRankPredictor(
            *(by * torch.randn(shape, generator=random) for by, shape in zip(scales, shapes))
        )

    aam.cascade.stages[-1].update, aam.cascade.confidence.links = low_rank(2, 2, 11), low_rank(1, 1, 3)
    return aam


@pytest.mark.parametrize(
    ("model", "tolerance", "fused"), [("aam", 0, 7), ("aam", 0.01, 7), ("hybrid", 0, 4), ("odd_sizes", 0, 5)]
)
def test_each_stage_and_the_confidence_are_as_by_tensor_ops(
    request, model, tolerance, fused, test_faces, device
):
    cascade = copy.deepcopy(request.getfixturevalue(model).cascade).cpu()
    images = [image[: 192 - 4 * row].copy() for row, image in enumerate(test_faces.images)]  # some are cut
    quick, plain = KERNEL.pack(images, CPU), PackedImages.of(images, CPU)
    points, stages = (
        place(cascade.templates, test_faces.boxes)[:, 0],
        list(filter(KERNEL.prepare, cascade.stages)),
    )
    assert len(stages) == fused
    for stage in stages:
        stage = replace(stage, iterations=3, tolerance=tolerance) if tolerance else stage
        found, points = KERNEL.run([KERNEL.prepare(stage)], quick, points).steps[:, 1], stage(plain, points)
        assert_close(found, points, atol=0.05, rtol=0)
    found = KERNEL.run([KERNEL.prepare(cascade.confidence)], quick, points).confidence
    assert_close(found, cascade.confidence(plain, points), atol=0.01, rtol=0.001)


def test_the_other_vector_width_gives_the_same_fit(odd_sizes, test_faces, tmp_path):
    odd_sizes.save(tmp_path / "model.safetensors")
    script = f"""
from unittest import mock
from numba.core.registry import cpu_target
cpu_target.target_context  # made now, so that the code is still for the real processor
with mock.patch("numba.core.codegen.get_host_cpu_features", lambda: {"+avx512f" * (simd.LANES == 8)!r}):
    from torchaam.backends.cpu import simd
import torch, torchaam
assert simd.LANES != {simd.LANES}
faces = torchaam.demo_dataset("test", {len(test_faces)})
torch.save(torchaam.AAM.load("model.safetensors", "cpu").fit(faces.images, faces.boxes).steps, "steps.pt")
"""
    paths = {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": str(Path(torchaam.__file__).parents[1])}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=os.environ | paths, check=True)
    expected = odd_sizes.fit(test_faces.images, test_faces.boxes).steps.cpu()
    assert_close(torch.load(tmp_path / "steps.pt"), expected, atol=0.05, rtol=0)


def test_the_features_compile_to_neon_vectors():
    floats, record = types.CPointer(types.float32), numba.from_dtype(records.HOG_RECORD)
    function = compiling.inner(features.hog_features.py_func)
    function.compile((types.CPointer(types.int64), floats, floats, record, types.int64, floats))
    module = llvm.parse_assembly(function.inspect_llvm(function.signatures[0]))
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module.triple = "aarch64-unknown-linux-gnu"
    machine = llvm.Target.from_triple(module.triple).create_target_machine("cortex-a72", opt=3)
    module.data_layout = str(machine.target_data)
    code = machine.emit_assembly(module)
    vector, scalar = (len(re.findall(each, code)) for each in (r"fmla\s+v\d+\.4s", r"fmadd\s+s\d+"))
    assert vector >= 50 and vector > 2 * scalar
    assert re.search(r"fsqrt\s+v\d+\.4s", code) and re.search(r"[su]cvtf\s+v\d+\.4s", code)


@pytest.mark.skipif(not hasattr(mmap, "PROT_READ"), reason="needs mprotect")
def test_no_weight_is_read_past_its_end(odd_sizes, test_faces):
    """Each tensor is moved to just before a page that cannot be read, so a stray read would end the run."""
    aam, page = copy.deepcopy(odd_sizes), mmap.PAGESIZE
    for tensor in filter(torch.numel, aam.cascade.buffers()):
        size = -(-tensor.nbytes // page) * page
        memory = np.frombuffer(mmap.mmap(-1, size + page), np.uint8)
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), page, 0) == 0
        guarded = torch.from_numpy(memory[size - tensor.nbytes : size]).view(tensor.dtype).view_as(tensor)
        tensor.data = guarded.copy_(tensor)
    arguments = test_faces.images, test_faces.boxes
    assert aam.fit(*arguments).points.equal(odd_sizes.fit(*arguments).points)


def doubled(number):
    return 2 * number


def was_compiled():
    """Whether a new process would have had to compile `doubled`."""
    function = compiling.entry_point(doubled)
    assert function(21) == 42
    return bool(function.stats.cache_misses)


@pytest.fixture
def cache_file(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.core.config.CACHE_DIR", str(tmp_path))
    assert was_compiled() and not was_compiled()
    (file,) = tmp_path.rglob("doubled*")
    return file


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:500], lambda b: b[:900] + b"?!" + b[902:]])
def test_a_damaged_cache_is_made_anew(cache_file, damage):
    cache_file.write_bytes(damage(cache_file.read_bytes()))
    assert was_compiled() and not was_compiled()


def test_a_cache_from_other_sources_is_not_used(cache_file, monkeypatch):
    sources = compiling._sources()
    assert b"_ROWS = 8" in sources and b"DIRECTIONS = 8" in sources
    monkeypatch.setattr(compiling, "_sources", lambda: sources.replace(b"_ROWS = 8", b"_ROWS = 4"))
    assert was_compiled()
