import pytest

from torchaam import InputError
from torchaam.training.config import config_as_dict, model_config


def test_the_papers_models_have_its_stages():
    def outline(name):
        return [
            (s.pixels, s.modes, s.predictor.name, s.iterations) for s in model_config(name).stages.values()
        ]

    assert outline("baseline") == [(3000, 18, "lin_pcr", 4)]
    assert outline("hybrid") == [
        (1000, 0, "boost_nonlin", 1),
        (1000, 6, "boost_lin", 1),
        (3000, 12, "boost_lin", 1),
        (3000, 18, "boost_lin", 1),
    ]


def test_stages_run_in_natural_order_and_null_removes_one():
    assert list(model_config({"stages": {"s10": {}, "s2": {}, "s3": None}}).stages) == ["s2", "s10"]


@pytest.mark.parametrize("name", ["standard", "flexible", "deep", "fast", "accurate", "hybrid", "baseline"])
def test_the_recorded_config_is_a_model_again(name):
    assert model_config(config_as_dict(model_config(name))) == model_config(name)


def test_a_users_yaml_file_is_a_model(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "rotation: 90\nstages:\n  - {predictor: {name: boost_lin, rounds: 3}}"
    )
    config = model_config(tmp_path / "mine.yaml")
    assert (config.rotation, config.stages["s1"].predictor.rounds) == (90, 3)


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("hybird", {}, "model=hybird is unknown"),
        ("missing.yaml", {}, "missing.yaml"),
        ("standard", {"rotaton": 9}, "did you mean rotation"),
        ("standard", {"rotation": "much"}, "model.rotation=much must be a number"),
        ([], {}, "empty"),
        ("deep", {"backbone": None}, "needs model.backbone"),
        ("deep", {"backbone": 3}, "backbone=3 must be"),
        ("deep", {"mix": [1, 0, 0]}, "features that read grey"),
        ("fast", {"mix": [1, 0]}, "three weights"),
        ([{"sampler": "patches", "probes": 4, "predictor": "lin_pcr"}], {}, "needs predictor=lin_ridge"),
        ([{"pixels": 2.5}], {}, "s1.pixels=2.5 must be a whole number"),
        ([{"sampler": "tiles", "modes": 3}], {}, "s1.modes has no meaning with sampler=tiles"),
        ([{"iterations": 0}], {}, "or converge"),
        ([{"predictor": "boost"}], {}, "s1.predictor=boost is unknown"),
        ([{"predictor": {"name": "lin_pcr", "rounds": 3}}], {}, "rounds is not a setting"),
    ],
)
def test_a_wrong_setting_is_named(model, settings, message):
    with pytest.raises(InputError, match=message):
        model_config(model, **settings)
