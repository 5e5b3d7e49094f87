"""`model=deep`, with a real ResNet-18, which is downloaded once, and with tiny backbones made here."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import torchaam
from tests.exporting import assert_agrees, session_of
from tests.simulated_gpu import GPU, on_gpu, simulated_gpu
from torchaam import AAM, InputError
from torchaam.backends import pack
from torchaam.cli.main import main
from torchaam.model.cascade import Cascade
from torchaam.model.deep.backbones import ResNet
from torchaam.ops.boxes import tight_boxes
from torchaam.ops.linear import invert_positive
from torchaam.ops.maps import MappedImages
from torchaam.training.deep import heatmaps, pretrained

KEPT = [0, 8, 16, 30, 36, 45, 48, 54]
ONE_STAGE = [{"sampler": "patches", "feature": "deep", "samples": 9, "cells": 2}]


def few_landmarks(data):
    points = data.points[:, KEPT]
    return replace(data, points=points, names=list("abcdefgh"), boxes=tight_boxes(points))


@pytest.fixture(scope="module")
def transformers():
    return pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def unseen(test_faces):
    return few_landmarks(test_faces.subset(range(8)))


@pytest.fixture(scope="module")
def deep(transformers, faces, device):
    data = few_landmarks(faces.subset(range(30)))
    return torchaam.train(
        data, "deep", backbone="microsoft/resnet-18", views=4, perturbations=40, device=device
    )


@pytest.fixture(scope="module")
def tiny(transformers, tmp_path_factory):
    """Folders with a small network of each kind, with random weights."""
    t, root = transformers, tmp_path_factory.mktemp("backbones")
    vit = {
        "hidden_size": 24,
        "num_hidden_layers": 4,
        "num_attention_heads": 2,
        "patch_size": 4,
        "image_size": 32,
    }
    resnet = {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1, 2, 1, 1]}
    configs = {
        "basic": t.ResNetConfig(layer_type="basic", **resnet),
        "bottleneck": t.ResNetConfig(layer_type="bottleneck", **resnet),
        "dinov2": t.Dinov2Config(**vit),
        "registers": t.Dinov2WithRegistersConfig(**vit),
        "other": t.ViTConfig(intermediate_size=8, **vit),
        "gelu": t.ResNetConfig(hidden_act="gelu", **resnet),
    }
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for name, config in configs.items():
            model = t.AutoModel.from_config(config)
            for tensor in model.state_dict().values():  # so that no scale is 1, and no bias 0
                if tensor.is_floating_point():
                    tensor += 0.1 * torch.rand_like(tensor) - 0.05
            model.save_pretrained(root / name)
    return root


def error(fit, data):
    return (fit.points.cpu() - data.points).norm(dim=2).mean()


def test_the_heatmaps_find_the_landmarks_and_the_stages_refine_them(deep, unseen):
    fit = deep.fit(unseen.images, unseen.boxes)
    errors = (fit.steps.cpu() - unseen.points[:, None]).norm(dim=3).mean((0, 2))
    assert errors[1] < 2 and errors[-1] < min(1.1, errors[1]) and fit.ok.all()
    assert 0.5 < fit.expected_error.mean() / errors[-1] < 2
    assert all(stage.predictor.R.ndim == 3 for stage in deep.cascade.stages)


def test_a_saved_model_fits_without_transformers(deep, unseen, tmp_path):
    deep.save(tmp_path / "model.safetensors")
    np.save(tmp_path / "image.npy", unseen.images[0])
    script = (
        "import sys; sys.modules['transformers'] = sys.modules['huggingface_hub'] = None; "
        "import numpy, torchaam; aam = torchaam.AAM.load('model.safetensors', 'cpu');"
        f"numpy.save('points.npy', aam.fit(numpy.load('image.npy'), {unseen.boxes[0].tolist()}).points)"
    )
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        check=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    expected = deep.fit(unseen.images[0], unseen.boxes[0]).points.cpu()
    assert_close(torch.from_numpy(np.load(tmp_path / "points.npy")), expected, atol=0.02, rtol=0)


def test_range_and_channels_do_not_matter(deep, unseen, device):
    images, boxes = unseen.images[:2], unseen.boxes[:2]
    expected = deep.fit(images, boxes).points
    for same in (
        [image.astype(np.uint16) * 16 for image in images],
        [np.dstack([image] * 3) for image in images],
    ):
        assert_close(deep.fit(same, boxes).points, expected, atol=0.02, rtol=0)
    batch = torch.from_numpy(np.stack(images)).to(device)
    assert_close(deep.cascade(batch, boxes.to(device))[0], expected, atol=0.02, rtol=0)


def test_search_detection_pins_and_tracking(deep, unseen):
    found = deep.fit(unseen.images[:4])
    assert found.ok.all() and error(found, unseen.subset(range(4))) < 1.5
    assert len(deep.detect(np.hstack(unseen.images[:3]), min_size=50)) == 3
    pinned = deep.fit(unseen.images[:2], points=unseen.points[:2] + 1, pinned=[3])
    assert (
        pinned.points[:, 3].cpu().equal(unseen.points[:2, 3] + 1)
        and error(pinned, unseen.subset([0, 1])) < 1.5
    )
    tracker = torchaam.Tracker(deep)
    fits = [tracker.update(np.roll(unseen.images[0], 4 * step, 1)) for step in range(4)]
    assert_close(
        (fits[-1].points - fits[0].points).mean(1).cpu(), torch.tensor([[12.0, 0]]), atol=0.6, rtol=0
    )


def test_nothing_is_ok_where_there_is_no_object(deep, unseen):
    random = np.random.default_rng(0)
    images = [np.full((192, 192), 200, np.uint8), *random.normal(size=(2, 192, 192))]
    assert not deep.fit(images, unseen.boxes[:3]).ok.any() and not deep.fit(images).ok.any()


@pytest.mark.parametrize("name", ["basic", "bottleneck", "dinov2", "registers"])
def test_a_backbone_gives_what_transformers_does(transformers, tiny, name):
    ours, theirs = (
        pretrained.load_backbone(str(tiny / name)),
        transformers.AutoModel.from_pretrained(tiny / name).eval(),
    )
    crops = torch.randn(2, 3, ours.side, ours.side, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        states = theirs(crops, output_hidden_states=True).hidden_states
    if isinstance(ours, ResNet):
        expected = [state.permute(0, 2, 3, 1) for state in states[1:4]]
    else:
        expected = [
            torch.cat([F.layer_norm(states[tap][:, -256:], (24,), eps=1e-6) for tap in (2, 3)], 2).view(
                2, 16, 16, 48
            )
        ]
    assert_close(ours(crops), expected, atol=1e-3, rtol=1e-3)


@pytest.fixture
def quick(tiny, faces, monkeypatch):
    """Trains with both kinds of backbone in a second or two, and so not well."""
    monkeypatch.setattr(heatmaps, "_STEPS", 12)
    monkeypatch.setattr(heatmaps, "_GAINS", (1.0,))
    settings = {"backbone": [tiny / "basic", tiny / "registers"], "views": 2, "perturbations": 20, "parts": 2}
    data = few_landmarks(faces.subset(range(8)))
    data.points[0, 2] = torch.nan
    return data, settings | {"stages": ONE_STAGE, "damping": False}


def test_each_view_goes_through_a_backbone_once(quick, monkeypatch):
    crops, forward = [], ResNet.forward
    pretrained.load_backbone(str(quick[1]["backbone"][0]))
    monkeypatch.setattr(
        ResNet, "forward", lambda self, batch: crops.append(len(batch)) or forward(self, batch)
    )
    torchaam.train(quick[0], "deep", **quick[1])
    assert sum(crops) == 8 * 2 + 2 * 12  # the objects' views, and each fold's distractors


def test_a_large_set_is_thinned_to_bound_the_memory(quick, monkeypatch, caplog):
    monkeypatch.setattr(sys.modules["torchaam.training.train"], "MOST_VIEWS", 6)
    assert len(torchaam.train(quick[0], "deep", **quick[1]).shape.modes) <= 12
    assert "trains on 6 objects" in caplog.text


def test_folds_and_a_full_turn(quick):
    held = torchaam.cross_validate(quick[0], "deep", folds=2, **quick[1] | {"rotation": 60})
    assert held.points.isfinite().all() and held.steps.shape == (8, 3, 8, 2)


@pytest.mark.usefixtures("quick")
def test_the_commands_take_a_backbone(tiny, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    stages = [f"model.stages.s{number}=null" for number in range(2, 7)]
    settings = [
        "model=deep",
        f"backbone={tiny / 'basic'}",
        "model.views=2",
        "model.perturbations=10",
        *stages,
    ]
    assert main(["train", "data.count=8", *settings]) == 0
    assert AAM.load("runs/train-1/model.safetensors").config["backbone"] == [str(tiny / "basic")]
    assert "is likely to do" not in capsys.readouterr().out


def test_it_trains_and_fits_on_a_gpu(quick, unseen, tmp_path):
    with simulated_gpu() as gpu:
        aam = torchaam.train(quick[0], "deep", device=GPU, **quick[1])
        points = aam.fit(unseen.images[:2], unseen.boxes[:2]).points
        aam.cascade(torch.from_numpy(np.stack(unseen.images[:2])).to(GPU), unseen.boxes[:2].to(GPU))
        aam.save(tmp_path / "model.safetensors")
    assert on_gpu(points) and all(map(on_gpu, aam.buffers())) and gpu.waits_inside(Cascade.forward) == []
    expected = AAM.load(tmp_path / "model.safetensors", "cpu").fit(unseen.images[:2], unseen.boxes[:2]).points
    assert_close(torch.from_numpy(points.numpy()), expected, atol=0.02, rtol=0)


def test_two_processes_train_one_model(quick, tmp_path):
    torch.save(quick, tmp_path / "job.pt")
    script = """
import sys, torch, torchaam
from torchaam.training.deep import heatmaps
heatmaps._STEPS, rank = 12, int(sys.argv[1])
torch.distributed.init_process_group("gloo", f"file://{sys.argv[2]}/store", world_size=2, rank=rank)
data, settings = torch.load(f"{sys.argv[2]}/job.pt", weights_only=False)
torchaam.train(data, "deep", device="cpu", distributed=True, **settings).save(f"{sys.argv[2]}/{rank}")
"""
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    runs = [
        subprocess.Popen([sys.executable, "-c", script, rank, tmp_path], env=environment) for rank in "01"
    ]
    assert [run.wait(300) for run in runs] == [0, 0]
    first, second = (AAM.load(tmp_path / rank, "cpu").state_dict() for rank in "01")
    assert first["cascade.stages.0.predictor.R"].any()
    assert_close(first, second)


def test_it_exports(quick, unseen, tmp_path, monkeypatch):
    monkeypatch.setattr("torchaam.model.deep.heatmaps._ROUNDS", 1)  # each is unrolled, which takes long
    aam = torchaam.train(quick[0], "deep", **quick[1])
    session = session_of(aam, tmp_path)
    for count in 1, 3:
        assert_agrees(session, aam, torch.from_numpy(np.stack(unseen.images[:count])), unseen.boxes[:count])


def test_maps_are_sampled_as_by_grid_sample(device):
    generator = torch.Generator().manual_seed(0)
    level, frames, inside = (
        torch.randn(size, generator=generator).to(device) for size in ((3, 5, 5, 4), (2, 3, 2), (2, 30, 2))
    )
    rows, images = torch.tensor([2, 0], device=device), pack([np.zeros((4, 4), np.uint8)] * 2, device)
    mapped = MappedImages(images, [level], rows, 10 * frames)
    expected = F.grid_sample(
        level[rows].movedim(3, 1), inside[:, None], padding_mode="border", align_corners=False
    )
    assert_close(mapped.sample_maps(mapped.from_crop(inside)), expected[:, :, 0].mT, atol=1e-4, rtol=0)
    views = torch.tensor([[-1.0, 0.1], [0.2, 0.9]], device=device).expand(2, 2, 2)
    seen = mapped.from_crop(inside) @ torch.linalg.inv(views).mT
    assert_close(mapped.viewed(views).sample_maps(seen), expected[:, :, 0].mT, atol=1e-3, rtol=0)


def test_the_exported_inverse_is_the_inverse(monkeypatch):
    vectors = torch.linalg.qr(torch.randn(48, 48, generator=torch.Generator().manual_seed(0)))[0]
    matrix = vectors * torch.logspace(-3.4, 0.4, 48) @ vectors.T
    expected = invert_positive(matrix)
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    assert (invert_positive(matrix) - expected).norm() < 1e-3 * expected.norm()


@pytest.mark.parametrize(
    ("name", "message"), [("other", "it is a vit"), ("gelu", "not those of a plain"), (".", "cannot be used")]
)
def test_an_unusable_backbone_is_named(tiny, faces, name, message):
    with pytest.raises(InputError, match=message):
        torchaam.train(faces, "deep", backbone=tiny / name)


def test_being_offline_says_what_to_do(transformers, faces, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=r"backbone=nobody/nothing .* To work offline, copy"):
        torchaam.train(faces, "deep", backbone="nobody/nothing")


def test_one_image_is_enough(transformers, faces, unseen, device):
    data = few_landmarks(faces.subset([0]))
    settings = {"backbone": "microsoft/resnet-18", "views": 4, "perturbations": 200, "stages": ONE_STAGE}
    aam = torchaam.train(data, "deep", device=device, **settings)
    assert aam.held_out_error is None and error(aam.fit(unseen.images, unseen.boxes), unseen) < 5
