"""Which parts the kernel can run, and their tensors as it takes them."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torchaam.backends.base import is_plain_hog
from torchaam.backends.cpu.features import hog_room, warp_room
from torchaam.backends.cpu.records import HOG_RECORD, STAGE_RECORD, Record
from torchaam.backends.cpu.simd import LANES
from torchaam.model.confidence import ConfidenceEstimator
from torchaam.model.features import FeatureExtractor, Intensity
from torchaam.model.part import is_plain
from torchaam.model.predictors import AdditivePredictor, LinearPredictor, LowRankPredictor
from torchaam.model.samplers import PatchSampler, WarpSampler
from torchaam.model.shape import ShapeModel
from torchaam.model.stage import Stage


class PackedStage(NamedTuple):
    """A stage or a confidence estimator. The record points into its tensors' own memory."""

    record: bytes  # of STAGE_RECORD
    storages: list[Any]  # held so that the addresses stay valid
    landmarks: int
    is_estimator: bool
    has_warp: bool
    room: int  # floats in the largest of the kernel's working arrays


class _NotFusable(Exception):
    pass


def pack_part(part: Any) -> PackedStage | None:
    """None if the kernel cannot run the part.

    The kernel checks few bounds, so every shape is checked here. Tensor ops then report a wrong one.
    """
    try:
        return _Packer().pack(part)
    except _NotFusable:
        return None


def pack_hog(feature: Any, blocks: int, samples: int) -> np.ndarray | None:
    """The (1,) record of a HOG on so many blocks, or None. It holds no reference to the tensors."""
    records = np.zeros(1, HOG_RECORD)
    try:
        _Packer().hog(feature, blocks, samples, records[0])
    except _NotFusable:
        return None
    return records


class _Packer:
    def __init__(self) -> None:
        self._storages: list[Any] = []
        self._rooms: list[int] = []

    def pack(self, part: Any) -> PackedStage:
        record, is_stage = np.zeros(1, STAGE_RECORD)[0], is_plain(part, Stage)
        _require(part.iterations > 0 if is_stage else is_plain(part, ConfidenceEstimator))
        _require(type(part.shape) is ShapeModel)
        count, joint = len(part.shape.mean), is_stage and bool(part.joint)
        _set(record, count=count, mean=self._address(part.shape.mean, count, 2), joint=joint, together=1)
        blocks, features = self._sampling(part.extractor, count, record)
        _require(blocks > 0 and count > 0)
        if not joint:
            _require(record["hog"]["blocks"] == count)
            outputs = self._linear(part.predictor, count, features, record["predictor"])
            _require(outputs in ((2, 3) if is_stage and part.probes is None else (3,)))
        elif is_plain(part.predictor, AdditivePredictor) and record["warp"]["pixels"]:
            outputs = self._additive(part.predictor, features, record)
        else:
            outputs = self._linear(part.predictor, 1, blocks * features, record["predictor"])
        if is_stage:
            self._update(part, count, outputs if joint else 4 * count, record)
        else:
            self._estimator(part, count, record)
        room = max(*self._rooms, 6 * record["places"], outputs, (4 + 3 * record["probe_count"]) * count)
        has_warp = bool(record["warp"]["pixels"])
        return PackedStage(
            record.tobytes(), self._storages, count, not is_stage, has_warp, int(room) + 2 * LANES
        )

    def hog(self, feature: Any, blocks: int, samples: int, record: Record) -> None:
        _require(is_plain_hog(feature, blocks, samples))
        _set(record, blocks=blocks, samples=samples, cells=feature.cells, floor=feature.floor)
        record["pooling"] = self._address(feature.pooling, -1, -1)
        record["usual"] = 0 if feature.usual is None else self._address(feature.usual, -1, -1)
        self._rooms.append(hog_room(blocks, samples, feature.cells))

    def _sampling(self, extractor: Any, count: int, record: Record) -> tuple[int, int]:
        """Say where and what the kernel samples. Give the number of blocks, and the features of each."""
        _require(is_plain(extractor, FeatureExtractor) and extractor.texture is None)
        sampler, feature = extractor.sampler, extractor.feature
        if is_plain(sampler, WarpSampler) and is_plain(feature, Intensity):
            pixels = sampler.pixels
            _require(pixels > 0)
            _set(record, places=count + len(sampler.anchors), on_landmarks=count)
            _set(
                record, centres=self._address(sampler.anchors, -1, 2), sides=self._address(torch.zeros(2), 2)
            )
            corners = self._address(sampler.corners, pixels, 3, dtype=torch.int64)
            _set(
                record["warp"],
                pixels=pixels,
                corners=corners,
                weights=self._address(sampler.weights, pixels, 3),
            )
            self._rooms.append(warp_room(pixels))
            return 1, pixels
        _require(is_plain(sampler, PatchSampler))
        self.hog(feature, sampler.count, sampler.samples, record["hog"])
        _set(record, places=sampler.count, on_landmarks=len(sampler.landmarks))
        _set(record, centres=self._address(sampler.centres, -1, 2), sides=self._address(sampler.sides, 2))
        record["landmarks"] = self._address(sampler.landmarks, -1, dtype=torch.int64)
        return sampler.count, feature.size

    def _linear(self, predictor: Any, blocks: int, inputs: int, record: Record) -> int:
        """Give the number of each block's outputs."""
        _require(is_plain(predictor, LinearPredictor))
        R, outputs = self._address(predictor.R, blocks, inputs, -1), predictor.R.shape[-1]
        _set(record, inputs=inputs, outputs=outputs, R=R, bias=self._address(predictor.bias, blocks, outputs))
        return outputs

    def _additive(self, predictor: AdditivePredictor, inputs: int, record: Record) -> int:
        """Give the number of outputs."""
        own = record["additive"]
        own["tables"] = self._address(predictor.tables, 1, -1, -1, -1, -1, -1)
        own["canvas"] = self._address(predictor.canvas, -1, -1, -1, dtype=torch.int64)
        (_, sets, learners, bins, terms, each), (channels, height, width) = (
            predictor.tables.shape,
            predictor.canvas.shape,
        )
        _require(sets * each * channels * bins > 0 and terms in (1, 2))
        _set(
            own,
            channels=channels,
            height=height,
            width=width,
            sets=sets,
            learners=learners,
            bins=bins,
            terms=terms,
        )
        own["corners"] = self._address(predictor.corners, sets * learners, 16, dtype=torch.int64)
        own["weights"] = self._address(predictor.weights, sets * learners, 16)
        own["edges"] = self._address(predictor.edges, 1, sets, learners, bins - 1)
        _set(
            record["predictor"],
            inputs=inputs,
            outputs=sets * each,
            bias=self._address(predictor.bias, 1, sets * each),
        )
        self._rooms.append(channels * (height + 1) * (width + 1))
        return sets * each

    def _coupling(self, predictor: Any, inputs: int, count: int, values: int, record: Record) -> None:
        """A predictor of so many `values` for each of `count` landmarks."""
        outputs = count * values
        if not is_plain(predictor, LowRankPredictor):
            _require(self._linear(predictor, 1, inputs, record["update"]) == outputs)
            return
        _require(inputs % outputs == 0)
        groups, rank, low_rank = inputs // outputs, len(predictor.V), record["low_rank"]
        _set(
            low_rank,
            groups=groups,
            values=values,
            own=self._address(predictor.own, groups, count, values, values),
        )
        _set(low_rank["U"], inputs=inputs, outputs=rank, R=self._address(predictor.U, inputs, rank))
        V, bias = self._address(predictor.V, rank, outputs), self._address(predictor.bias, 1, outputs)
        _set(record["update"], inputs=rank, outputs=outputs, R=V, bias=bias)
        self._rooms.append(rank)

    def _update(self, stage: Stage, count: int, inputs: int, record: Record) -> None:
        self._coupling(stage.update, inputs, count, 2, record)
        _set(record, iterations=stage.iterations, tolerance=stage.tolerance)
        if stage.probes is not None:
            _require(not stage.joint and len(stage.probes) > 0)
            _set(record, probe_count=len(stage.probes), probes=self._address(stage.probes, -1, count, 2))
            # The fewest probes whose blocks leave at most a sixteenth of the lanes idle.
            together = next(k for k in range(1, LANES + 1) if -k * count % LANES <= k * count / 16)
            record["together"] = together
            self._rooms.append(hog_room(together * count, record["hog"]["samples"], record["hog"]["cells"]))

    def _estimator(self, estimator: ConfidenceEstimator, count: int, record: Record) -> None:
        self._coupling(estimator.links, count, count, 1, record)
        sizes = {"logit_weights": 4, "error_weights": 5, "likelihood_weights": 5, "error_bias": count}
        for name, size in sizes.items():
            record["estimator"][name] = self._address(getattr(estimator, name), size)

    def _address(self, tensor: Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> int:
        """Of the tensor's own memory, if it has this shape (-1 is any size) and type."""
        _require(
            tensor.is_cpu and tensor.dtype == dtype and tensor.is_contiguous() and tensor.ndim == len(shape)
        )
        _require(all(wanted in (-1, size) for wanted, size in zip(shape, tensor.shape)))
        self._storages.append(tensor.untyped_storage())
        return tensor.data_ptr()


def _set(record: Record, **values: float) -> None:
    for name, value in values.items():
        record[name] = value


def _require(condition: bool) -> None:
    if not condition:
        raise _NotFusable
