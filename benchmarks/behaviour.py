"""Tracking animals: a mouse in the open field, and the identities of five generated animals."""

import argparse
import time
from collections import Counter

import numpy as np
from common import header, root, row, training_set
from scipy import ndimage

import torchaam
from torchaam.data.images import to_pixels
from torchaam.data.synthetic.animals import LENGTH, animal_dataset, animal_video, wanderings
from torchaam.data.video import read_frames

MARGIN = 10  # pixels from the mouse's dark fur: its snout and ears are pale, and it is 115 long
SIDES, ANIMALS, FRAMES = (400, 300), 5, 300
TOUCHING = 0.6 * LENGTH  # animals whose middles come so near have crossed
ON = 0.2 * LENGTH  # the mean error under which a fit lies on an animal


def distance_from_mouse(frame: np.ndarray, floor: np.ndarray, points: np.ndarray) -> float:
    """Of the furthest point. The mouse is the largest thing that is much darker than the empty floor."""
    labels, _ = ndimage.label(ndimage.binary_opening((frame < 0.55 * floor) & (frame < 60)))
    fur = 2 * np.argwhere(labels == np.bincount(labels[labels > 0]).argmax())[:, ::-1] + 0.5
    return float(np.linalg.norm(fur[:, None] - points, axis=2).min(0).max())


def open_field() -> None:
    aam, video = torchaam.train(training_set("openfield"), device="cpu"), root() / "openfield" / "video.mp4"
    frames = [to_pixels(frame.image) for frame in read_frames(video)]
    halves = [to_pixels(frame, 2) for frame in frames]
    floor = np.median(halves[::40], 0)
    torchaam.Tracker(aam).update(frames[0])  # loads the kernels
    header("Frames", "On the mouse", "ok", "ok and off it", "CPU ms a frame", "Median ms", "Ratio")
    for name, step in ("all", 1), ("every 4th", 4):
        tracker, fits, times = torchaam.Tracker(aam), [], []
        for frame in frames[::step]:
            start = time.process_time()
            fits.append(tracker.update(frame))
            times.append(1000 * (time.process_time() - start))
        misses = [
            distance_from_mouse(half, floor, fit.points[0].numpy()) for half, fit in zip(halves[::step], fits)
        ]
        is_on, ok = np.array(misses) < MARGIN, np.array([bool(fit.ok) for fit in fits])
        shares = (f"{100 * each.mean():.1f} %" for each in (is_on, ok, ok & ~is_on))
        mean, median = np.mean(times), np.median(times)
        row(name, *shares, f"{mean:.1f}", f"{median:.1f}", f"{mean / median:.2f}")


def paths(kind: str, seed: int) -> np.ndarray:
    """(T, N, 3) poses."""
    if kind == "crowded":  # they turn back well inside the picture
        return wanderings(ANIMALS, FRAMES, (130, 70), seed=seed) + np.array([135, 115, 0])
    if kind == "roaming":
        return wanderings(ANIMALS, FRAMES, SIDES, seed=seed)
    random = np.random.default_rng(seed)  # to and fro along straight lines
    headings, rates = random.uniform(0, 2 * np.pi, ANIMALS), random.uniform(0.015, 0.03, ANIMALS)
    phases = np.arange(FRAMES)[:, None] * rates
    ways = random.uniform(220, 320, (ANIMALS, 1)) * np.stack([np.cos(headings), np.sin(headings)], 1)
    starts = wanderings(ANIMALS, 1, SIDES)[0, :, :2]
    turns = np.pi / (1 + np.exp(20 * np.cos(phases)))
    return np.dstack([starts + ways * np.sin(phases)[..., None], headings + turns])


def identities(aam: torchaam.AAM, poses: np.ndarray, coats: list[int], instances: int | str) -> Counter[str]:
    """What happens in one video. A track is judged only while its animal touches no other."""
    places = poses[..., :2]
    gaps = np.linalg.norm(places[:, :, None] - places[:, None], axis=3) + np.diag([np.inf] * ANIMALS)
    is_in = ((places > 0) & (places < SIDES)).all(2)
    touching = (gaps < TOUCHING) & is_in[:, :, None] & is_in[:, None]
    counts = Counter(crossings=int((touching[1:] & ~touching[:-1]).sum()) // 2)
    tracker, swaps = torchaam.Tracker(aam, instances=instances), set()
    animal_of: dict[int, tuple[int, int]] = {}  # by track: its last animal, and when
    track_of: dict[int, tuple[int, int]] = {}
    for now, (frame, truth) in enumerate(animal_video(poses, SIDES, coats)):
        start = time.process_time()
        fit = tracker.update(frame)
        counts["ms"] += 1000 * (time.process_time() - start) / FRAMES
        is_free = ((truth > 0) & (truth < SIDES)).all((1, 2)) & (gaps[now].min(1) > LENGTH)
        counts["free"] += int(is_free.sum())
        for track, points in zip(fit.track[fit.ok].tolist(), fit.points[fit.ok].numpy()):
            errors = np.linalg.norm(truth - points, axis=2).mean(1)
            animal = int(errors.argmin())
            counts["wrong"] += int(errors[animal] > ON)
            if errors[animal] > ON or gaps[now, animal].min() < TOUCHING:
                continue
            counts["found"] += int(is_free[animal])
            before, then = animal_of.get(track, (animal, now))
            if len(met := then + np.flatnonzero(gaps[then:now, before, animal] < TOUCHING)):
                swaps.add((met[-1], frozenset([before, animal])))
            elif before != animal:
                counts["wrong"] += 1
            number, then = track_of.get(animal, (track, now))
            if not is_in[then:now, animal].all():
                counts.update(returns=1, kept=int(number == track))
            animal_of[track], track_of[animal] = (animal, now), (track, now)
    counts["swaps"] = len(swaps)
    return counts


def five_animals(videos: int, instances: int | str) -> None:
    aam = torchaam.train(animal_dataset(), device="cpu")
    titles = (
        "Crossings",
        "Swaps",
        "Other ok mistakes",
        "Returns",
        "With their number",
        "Found",
        "CPU ms a frame",
    )
    header("Paths", "Coats", *titles)
    for kind in "crowded", "to and fro", "roaming":
        for name, coats in ("the same", [0] * ANIMALS), ("different spots", list(range(ANIMALS))):
            counts: Counter[str] = Counter()
            for seed in range(videos):
                counts.update(identities(aam, paths(kind, seed), coats, instances))
            figures = (str(counts[key]) for key in ("crossings", "swaps", "wrong", "returns", "kept"))
            found = f"{100 * counts['found'] / counts['free']:.1f} %"
            row(kind, name, *figures, found, f"{counts['ms'] / videos:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["openfield", "five"], help="of openfield, five")
    parser.add_argument("--videos", type=int, default=4, help="of each kind")
    parser.add_argument("--all", action="store_true", help="do not tell the tracker that there are five")
    options = parser.parse_args()
    if "openfield" in options.parts:
        open_field()
    if "five" in options.parts:
        five_animals(options.videos, "all" if options.all else ANIMALS)
