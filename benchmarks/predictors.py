"""The default's stages trained by ridge and by pooled boosting, cross-validated on the training splits."""

import argparse

from common import SETS, errors, header, load, row, timed

import torchaam
from torchaam.training.config import config_as_dict, model_config

BOOSTED = {"name": "boost_lin", "rounds": 30, "pool": 30}
VARIANTS = {
    "ridge throughout (`standard`)": {},
    "`boost_lin`, 30 × 30, throughout": {f"s{number}": BOOSTED for number in range(1, 20)},
    "`boost_nonlin` in the first stage": {"s1": "boost_nonlin"},
    "`boost_pwlin` in the first stage": {"s1": "boost_pwlin"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=SETS)
    names = parser.parse_args().sets
    header("mean error, %, of 3 folds", *names, "time, s")
    for title, predictors in VARIANTS.items():
        stages = config_as_dict(model_config("standard"))["stages"]
        stages = {
            key: stage | {"predictor": predictors.get(key, "lin_ridge")} for key, stage in stages.items()
        }
        runs = [
            timed(
                lambda: torchaam.cross_validate(
                    load(name, "train"), stages=stages, folds=3, start="perturbed"
                )
            )
            for name in names
        ]
        cells = [
            f"{errors(name, run.points, run.data.points).mean():.3g}" for name, (run, _) in zip(names, runs)
        ]
        row(title, *cells, f"{sum(seconds for _, seconds in runs):.0f}")


if __name__ == "__main__":
    main()
