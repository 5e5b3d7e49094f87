"""Composing configs with Hydra, for Python and for the command line.

`hydra.compose` works on one search path per process, which may belong to the program that calls us. So this
module calls the steps of Hydra's loader on a repository of its own. They are internal to Hydra, which is why
pyproject.toml holds it to 1.3.
"""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import CachingConfigRepository, ConfigRepository
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigLoadError, ConfigResult, ConfigSource
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from torchaam.configs.names import check_option, is_yaml
from torchaam.errors import InputError

OWN = "your_file"  # what Hydra calls a config that was given by its path


class Composer(ConfigRepository):
    """Composes the configs of a `folder` and the user's own, which come first."""

    def __init__(self, folder: Path) -> None:
        self.own = _NamedConfigs({})
        self.sources: list[ConfigSource] = [self.own, FileConfigSource("torchaam", str(folder))]
        self.with_hydra = False

    def get_schema_source(self) -> ConfigSource:
        """None of the schemas that a calling program has registered may apply to our configs."""
        return _NamedConfigs({})

    def add_folder(self, folder: Path) -> None:
        """Add a folder that is laid out like conf/. Its options hide those of the same name."""
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder of configs")
        for group in self.get_group_options("", ObjectType.GROUP):
            self._add_options(group, folder / group)
        self.sources.append(FileConfigSource("command-line", str(folder.absolute())))

    def add_model_file(self, file: Path) -> None:
        """Add `file` as model=OWN. Its defaults may name the files beside it, and in `predictor` there."""
        self._add_options("model", file.parent)
        self._add_options("predictor", file.parent / "predictor")
        if file.absolute().parent.name == "model":  # laid out like conf/
            self._add_options("predictor", file.absolute().parents[1] / "predictor")
        self.own.configs.pop(f"model/{file.stem}", None)  # so that my/hybrid.yaml can extend hybrid
        self.own.configs[f"model/{OWN}"] = file

    def add_hydra(self) -> None:
        """Add Hydra's own configs, and compose them too. That takes longer than ours do."""
        self.sources += ConfigRepository(create_config_search_path(None)).sources
        self.with_hydra = True

    def compose(self, name: str, overrides: Sequence[Override] = ()) -> DictConfig:
        """The config `name`, with its interpolations unresolved."""
        repository, loader = CachingConfigRepository(self), ConfigLoaderImpl(ConfigSearchPathImpl())
        defaults = create_defaults_list(
            repository, name, list(overrides), self.with_hydra, skip_missing=False
        )
        config = loader._compose_config_from_defaults_list(defaults.defaults, repository)
        loader._apply_overrides_to_config(defaults.config_overrides, config)
        return config

    def option(self, group: str, name: str) -> dict[str, Any]:
        """One option of a group, as plain values."""
        return plain(self._option(group, name))

    def model_from(self, file: Path) -> dict[str, Any]:
        """The model config in a file, as plain values."""
        with hydra_errors(f"{file}: "):
            self.add_model_file(file.expanduser())
            model = self._option("model", OWN)
            self.spell_out(model)
            return plain(model)

    def spell_out(self, model: DictConfig) -> None:
        """Give a list of stages their names, and replace each predictor's name by its config."""
        if isinstance(model.get("stages"), ListConfig):
            model.stages = {f"s{number}": stage for number, stage in enumerate(model.stages, 1)}
        stages = model.get("stages")
        for key, stage in stages.items() if isinstance(stages, DictConfig) else ():
            if isinstance(stage, DictConfig) and isinstance(name := stage.get("predictor"), str):
                check_option(f"model.stages.{key!s}.predictor", name, self.get_group_options("predictor"))
                stage.predictor = self._option("predictor", name)

    def _option(self, group: str, name: str) -> DictConfig:
        self.own.configs["choice"] = {"defaults": [{group: name}]}
        config = self.compose("choice")
        if strays := [str(key) for key in config if key not in (group, "hydra")]:
            raise InputError(f"{group}={name} puts {strays[0]} outside {group}; remove its @package")
        return config.get(group, DictConfig({}))

    def _add_options(self, group: str, folder: Path) -> None:
        for file in sorted(filter(is_yaml, folder.glob("*.[yY]*")), reverse=True):  # .yaml hides .yml
            self.own.configs[f"{group}/{file.stem}"] = file


def plain(config: DictConfig) -> dict[str, Any]:
    values: Any = OmegaConf.to_container(config, resolve=True)
    return values


@contextmanager
def hydra_errors(prefix: str = "") -> Iterator[None]:
    """Turn what Hydra raises about a config into an InputError of one line."""
    try:
        yield
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{prefix}a config includes itself through its defaults") from None
    except (HydraException, OmegaConfBaseException, ValueError) as error:  # a malformed defaults list too
        lines = (str(error).strip() or str(error.__cause__)).splitlines()
        raise InputError(prefix + " ".join(line.strip() for line in lines[:2]).strip()) from None


class _NamedConfigs(ConfigSource):
    """Files of any name and place, or mappings, under the names that Hydra is to know them by."""

    def __init__(self, configs: dict[str, Path | Mapping[str, Any]]) -> None:
        super().__init__("user", "named://")
        self.configs = configs

    @staticmethod
    def scheme() -> str:
        return "named"

    def available(self) -> bool:
        return True

    def is_config(self, config_path: str) -> bool:
        return _without_suffix(config_path) in self.configs

    def is_group(self, config_path: str) -> bool:
        return any(name.startswith(f"{config_path}/") for name in self.configs)

    def load_config(self, config_path: str) -> ConfigResult:
        if not self.is_config(config_path):
            raise ConfigLoadError(config_path)
        file = self.configs[_without_suffix(config_path)]
        if not isinstance(file, Path):
            return ConfigResult(self.provider, self.path, DictConfig(dict(file)), {"package": None})
        try:
            content = file.read_bytes()
            config = OmegaConf.load(io.BytesIO(content))
        except (OSError, yaml.YAMLError, OmegaConfBaseException) as error:
            raise InputError(f"{file}: cannot read the config ({' '.join(str(error).split())})") from None
        if not isinstance(config, DictConfig):
            raise InputError(f"{file} must be a mapping of settings, not a list")
        header = self._get_header_dict(content.decode("utf-8-sig", "replace"))
        return ConfigResult(self.provider, self.path, config, header)

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        prefix = f"{config_path}/"
        return [name.removeprefix(prefix) for name in self.configs if name.startswith(prefix)]


def _without_suffix(name: str) -> str:
    return name.rpartition(".")[0] if is_yaml(name) else name
