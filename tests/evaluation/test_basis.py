import pytest
import torch

from torchaam import InputError
from torchaam.backends import pack
from torchaam.evaluation.basis import basis_images, basis_panels


def test_basis_images_predict_the_stage_s_change_of_pose(hybrid, test_faces, device):
    stage, points = hybrid.cascade.stages[1], test_faces.points[:1].to(device) + 2
    texture = stage.extractor(pack(test_faces.images[:1], device), points, hybrid.shape.pose(points))
    step = stage.update(stage.predictor(texture) - stage.predictor.bias)[0, 0]
    images, mask = basis_images(stage), stage.extractor.sampler.mask
    assert images.shape == (4, *mask.shape)
    assert not images[:, ~mask].any()
    torch.testing.assert_close(images[:, mask] @ texture[0, 0], hybrid.shape.pose_basis() @ step)


def test_other_stages_are_refused(aam, hybrid):
    with pytest.raises(InputError, match="linear"):
        basis_images(hybrid.cascade.stages[0])
    with pytest.raises(InputError, match="warp"):
        basis_images(aam.cascade.stages[0])


def test_every_kind_of_block_stage_is_drawn(aam):
    for stage in aam.cascade.stages:
        panels = basis_panels(stage, [[0, 1], [1, 2]])
        assert len({panel.pixels.tobytes() for panel in panels}) == 4
        assert [len(layer.lines) for layer in panels[0].layers] == [2]
