import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from torchaam.ops.boxes import box_sizes, overlaps, tight_boxes
from torchaam.ops.pca import principal_components
from torchaam.ops.similarity import align, angle_of, rotation, scale_of, transform, untransform


@settings(max_examples=30, deadline=None, derandomize=True)
@given(scale=st.floats(0.1, 3000), angle=st.floats(-3.1, 3.1), count=st.integers(3, 40))
def test_a_planted_pose_is_recovered(device, scale, angle, count):
    shape = torch.randn(count, 2, generator=torch.Generator().manual_seed(count)).double().to(device)
    pose = torch.cat([scale * rotation(shape.new_tensor(angle)), shape.new_tensor([40, -7])])
    moved = transform(shape, pose)
    found = align(shape, moved)
    assert_close(found, pose)
    assert_close([scale_of(found).item(), angle_of(found).item()], [scale, angle])
    assert_close(untransform(moved, pose), shape)


def test_points_of_no_weight_do_not_count(device):
    shape = torch.tensor([[0.0, 0], [1, 0], [0, 1], [5, 5]], device=device)
    moved = 2 * shape + 3
    moved[3] = -100
    assert_close(align(shape, moved, shape.new_tensor([1, 1, 1, 0])), shape.new_tensor([2, 0, 3, 3]))


def test_boxes(device):
    box = tight_boxes(torch.tensor([[[1, 2], [torch.nan, torch.nan], [8, 3]]], device=device))
    assert box.tolist() == [[1, 2, 8, 3]]
    assert box_sizes(box).item() == 5
    others = box.new_tensor([[1, 2, 8, 4], [9, 9, 10, 10]])
    assert overlaps(box, others).tolist() == [[0.5, 0]]
    assert overlaps(box, others, of_smaller=True).tolist() == [[1, 0]]


def test_principal_components_match_the_svd_whichever_side_is_smaller(device):
    for size in ((6, 20), (20, 6)):
        rows = torch.randn(size, generator=torch.Generator().manual_seed(0)).to(device)
        rows -= rows.mean(0)
        directions, variances = principal_components(rows, 100)
        _, singular, expected = torch.linalg.svd(rows, full_matrices=False)
        count = min(size[0] - 1, size[1])
        assert_close(variances, singular[:count] ** 2 / (size[0] - 1))
        assert_close((directions * expected[:count]).sum(1).abs(), rows.new_ones(count))
