"""Images on a GPU stay there, in whatever form they come, and fit as they would from the host."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from tests.simulated_gpu import GPU, simulated_gpu
from tests.simulated_streams import DEFAULT
from torchaam import InputError
from torchaam.data.images import to_pixels
from torchaam.inference import search
from torchaam.inference.device_images import pixels_for
from torchaam.ops.devices import upload
from torchaam.ops.images import PackedImages
from torchaam.ops.tensors import pack_tensors


@pytest.fixture(scope="module")
def model(aam):
    model = copy.deepcopy(aam).cpu()
    del model.cascade.stages[2:-1]
    return model


def moved(images):
    if isinstance(images, list):
        copies = {id(each): each.to(GPU) if isinstance(each, torch.Tensor) else each for each in images}
        return [copies[id(each)] for each in images]
    return images.to(GPU)


def enlarged(image, factor):
    return image.repeat_interleave(factor, 0).repeat_interleave(factor, 1)


def with_holes(image):
    image = image / 255
    image[60, 50:70], image[70, 60], image[80, 70] = torch.nan, torch.inf, -torch.inf
    return image


def calls(faces):
    (a, b, c), boxes = map(torch.from_numpy, faces.pixels[:3]), faces.boxes[:3]
    colour, large = torch.stack([b, b // 2, 255 - b // 3]), enlarged(c, 4)
    kinds = [
        a[:-3, :-7],
        colour,
        colour.movedim(0, 2),
        with_holes(c),
        a.bfloat16(),
        a.short(),
        b[None],
        c > 100,
    ]
    return {
        "a list of every kind": (kinds, {"boxes": boxes[[0, 1, 1, 2, 0, 0, 1, 2]]}),
        "one image at two levels": (
            [large, a, large],
            {"boxes": boxes[[2, 0, 2]] * torch.tensor([[4], [1], [2]])},
        ),
        "sizes that are padded": (
            [a[:-9], a[:, :100], b[:130, :140], with_holes(c), with_holes(c)[:140, :150]],
            {"boxes": boxes[[0, 0, 1, 2, 2]]},
        ),
        "a batch with holes": (torch.stack([with_holes(a), b / 255]), {"boxes": boxes[:2]}),
        "image_index": (torch.stack([a, b])[:, None], {"boxes": boxes[[1, 0, 1]], "image_index": [1, 0, 1]}),
        "a search": ([a, colour.movedim(0, 2)], {}),
        "a search of a large image": (enlarged(c, 2100 // len(c) + 1), {}),
    }


@pytest.mark.parametrize(
    "call",
    [
        "a list of every kind",
        "one image at two levels",
        "sizes that are padded",
        "a batch with holes",
        "image_index",
        "a search",
        "a search of a large image",
    ],
)
def test_no_pixels_go_to_the_host(call, model, test_faces):
    images, options = calls(test_faces)[call]
    expected = model.fit(images, **options)
    with simulated_gpu() as gpu:
        found = copy.deepcopy(model).to(GPU).fit(moved(images), **options)
        assert gpu.downloaded < test_faces.pixels[0].nbytes
    # The host rounds a shrunk or grey pixel in its own way.
    sizes = expected.boxes[:, 2:3] - expected.boxes[:, :1]
    assert ((found.points - expected.points).norm(dim=2) / sizes).mean(1).max() < 1e-3


def test_a_search_takes_a_bounded_number_of_pixels_at_once(model, test_faces, monkeypatch):
    images, sizes = test_faces.pixels[:5], []
    expected, best = model.fit(images).points, search._best
    monkeypatch.setattr(search, "_MOST_PIXELS", 2 * images[0].size)
    monkeypatch.setattr(search, "_best", lambda *args: sizes.append(len(args[2])) or best(*args))
    assert_close(model.fit(images).points, expected)
    assert sizes == [2, 2, 1]


def test_host_and_gpu_images_mix(model, test_faces):
    images = [torch.from_numpy(test_faces.pixels[0]), test_faces.pixels[1]]
    expected = model.fit(images).points
    with simulated_gpu():
        found = copy.deepcopy(model).to(GPU).fit(moved(images)).points
    assert_close(found, expected, atol=0.05, rtol=0)


def test_a_graph_reads_one_channel_of_a_batch(model, test_faces, monkeypatch):
    """Flattened, such pixels are still a view, with gaps between them."""
    monkeypatch.setattr("torchaam.backends.cuda.graphs.EAGER_RUNS", 0)
    batch, boxes = torch.zeros(2, *test_faces.pixels[0].shape, 3, dtype=torch.uint8), test_faces.boxes[:2]
    batch[..., 1] = torch.from_numpy(np.stack(test_faces.pixels[:2]))
    with simulated_gpu():
        found = copy.deepcopy(model).to(GPU).fit(batch.to(GPU)[..., 1], boxes).points
    assert_close(found, model.fit(test_faces.pixels[:2], boxes).points, atol=0.05, rtol=0)


def test_a_model_on_the_cpu_takes_a_batch_from_a_gpu(model, test_faces):
    batch, boxes = torch.from_numpy(np.stack(test_faces.pixels[:2])), test_faces.boxes[:2]
    with simulated_gpu():
        found = model.fit(batch.to(GPU), boxes).points
    assert found.equal(model.fit(batch, boxes).points)


def test_a_faulty_image_on_a_gpu_is_named(model, test_faces):
    images, boxes = [torch.from_numpy(test_faces.pixels[0]), torch.zeros(1, 9)], test_faces.boxes[:2]
    with simulated_gpu():
        on_gpu = copy.deepcopy(model).to(GPU)
        assert list(on_gpu.fit(moved(images), boxes, skip_unreadable=True).problems) == [1]
        with pytest.raises(InputError, match="9x1"):
            on_gpu.fit(moved(images), boxes)


@pytest.mark.parametrize("shrink", [1, 2, 8])
@pytest.mark.parametrize("shape", [(21, 13), (21, 13, 4), (3, 21, 13)])
def test_an_overview_is_what_the_host_makes(model, shape, shrink):
    image = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    with simulated_gpu():
        runner = copy.deepcopy(model).to(GPU)._current_runner()
        runner.colour = True
        found = pixels_for(runner, image.to(GPU), shrink).cpu()
    assert_close(found.numpy(), to_pixels(image, shrink, colour=True))


def test_padding_is_never_read():
    random = torch.Generator().manual_seed(0)
    images = [255 * torch.rand(3, 33 + side, 60 - side, generator=random) for side in (0, 7, 18)]
    images[1][1, 5, 5], levels, cpu = torch.nan, [0, 1, 2], torch.device("cpu")
    arrays = [to_pixels(image, 2**level, colour=True) for image, level in zip(images, levels)]
    found, expected = (
        pack_tensors(images, torch.tensor(levels), cpu, True, None),
        PackedImages.of(arrays, cpu),
    )
    grid = torch.cartesian_prod(*[torch.arange(-1, 62, 0.7)] * 2).expand(3, -1, -1)
    assert_close(
        found.read(grid[:, None, None], colour=True), expected.read(grid[:, None, None], colour=True)
    )


def test_a_large_upload_has_a_stream_of_its_own():
    with simulated_gpu():
        large, small = (upload(torch.ones(count), GPU) for count in (2**18, 9))
        assert large.upload in DEFAULT.after and not hasattr(small, "upload")


def test_objects_that_share_a_host_image_upload_it_once(model, test_faces):
    with simulated_gpu():
        images = copy.deepcopy(model).to(GPU)._current_runner().pack([test_faces.pixels[0]] * 50)
    assert len(images.table) == 50 and len(images.pixels) == test_faces.pixels[0].size
