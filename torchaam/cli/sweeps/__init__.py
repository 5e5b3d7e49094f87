"""`--multirun`: Hydra's sweeper chooses the runs, and its launcher starts them, here or elsewhere."""

import json
import re
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_launcher import BasicLauncherConf
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper, BasicSweeperConf
from hydra._internal.utils import create_config_search_path
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from torchaam.cli.settings import Configs, Settings
from torchaam.cli.settings.overrides import escaped, parse, translate
from torchaam.configs.composition import hydra_errors
from torchaam.errors import InputError

_FAILED = ".sweep-failed"  # this file tells runs in other processes not to start
# Hydra is to leave the working folder and logging alone, and to write nothing in a run's folder.
_FIXED = [
    "hydra.mode=MULTIRUN",
    "hydra.job.chdir=false",
    "hydra.output_subdir=null",
    "hydra.sweep.subdir=${hydra.job.num}",
    "hydra/job_logging=none",
    "hydra/hydra_logging=none",
]


class Sweep:
    def __init__(self, configs: Configs, arguments: Sequence[str]) -> None:
        setup_globals()
        version.setbase("1.3")
        self.configs, self.loader = configs, _Loader(configs)
        self.overrides, of_hydra = translate(arguments, is_sweep=True)
        shared = [line for line in self.overrides if not parse(line, self.loader).is_sweep_override()]
        with hydra_errors():
            own = [*of_hydra, *_FIXED, f"hydra.job.name={configs.command}"]
            base = self.loader.load_configuration(configs.primary, own, RunMode.MULTIRUN)
            self.hydra = base.hydra
        self.shared = configs.compose(shared)  # what all the runs have in common

    def planned_runs(self) -> list[Settings]:
        """The settings of each run. Of a sweeper that chooses as it goes, only those that all share."""
        if self.hydra.sweeper._target_ != BasicSweeperConf._target_:
            return [self.configs.settings(self.shared)]
        with hydra_errors():
            lines = [f"{key}={value}" for key, value in (self.hydra.sweeper.params or {}).items()]
            parsed = [parse(line, self.loader) for line in [*lines, *self.overrides]]
            (runs,) = BasicSweeper.split_arguments(parsed, None)
        if not runs:
            raise InputError("the sweep has no runs")
        return [self.configs.settings(self.configs.compose(overrides)) for overrides in runs]

    def launch(self, count: int) -> int:
        """Run the sweep, of `count` planned runs, and return the worst exit status."""
        config, sweep_id = self.shared.copy(), secrets.token_hex(8)
        with self._folder(count, sweep_id) as folder:
            self.hydra.sweep.dir = escaped(str(folder))
            config.hydra = self.hydra
            context, job = HydraContext(self.loader, Callbacks(config)), _Job(self.configs, folder, sweep_id)
            context.callbacks.on_multirun_start(config=config, config_name=self.configs.primary)
            try:
                sweeper = Plugins.instance().instantiate_sweeper(
                    config=config, hydra_context=context, task_function=job
                )
                batches = sweeper.sweep(self.overrides) or []
            except HydraException as error:
                raise InputError(str(error).strip().splitlines()[0]) from None
            context.callbacks.on_multirun_end(config=config, config_name=self.configs.primary)
        return max((run.return_value.status for batch in batches for run in batch), default=0)

    @contextmanager
    def _folder(self, count: int, sweep_id: str) -> Iterator[Path]:
        from torchaam.cli.sweeps.folders import sweep_folder  # imports torch, which --cfg does not need
        from torchaam.training.distributed import ProcessGroup

        group = ProcessGroup.current()
        if group.size > 1 and self.hydra.launcher._target_ != BasicLauncherConf._target_:
            raise InputError("under torchrun, runs go one after another; leave out hydra/launcher")
        if group.rank:  # Hydra needs a folder, but only the first process may write in `out`
            with tempfile.TemporaryDirectory() as scratch:
                yield Path(scratch)
            return
        with sweep_folder(self.configs.settings(self.shared), count, sweep_id) as folder:
            (folder / _FAILED).unlink(missing_ok=True)
            try:
                yield folder
            finally:
                (folder / _FAILED).unlink(missing_ok=True)


class _Loader(ConfigLoaderImpl):
    """Gives sweepers and launchers the config that a single run would have."""

    def __init__(self, configs: Configs) -> None:
        super().__init__(create_config_search_path(None))
        self.configs, self.repository = configs, configs.composer(with_hydra=True)

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        config = self.configs.compose(sweep_overrides)
        config.hydra = master_config.hydra
        config.hydra.overrides.task = sweep_overrides
        OmegaConf.copy_cache(master_config, config)  # so that ${now:...} is the same in all runs
        return config


@dataclass(frozen=True)
class Outcome:
    status: int
    folder: Path

    def __float__(self) -> float:
        """What an optimising sweeper minimises."""
        for file in (self.folder / "metrics.json", self.folder / "crossvalidation" / "metrics.json"):
            with suppress(FileNotFoundError):
                return json.loads(file.read_bytes())["mean_error"]["value"]
        raise InputError("this sweeper needs an error to minimise: use evaluate, or train with folds=")


@dataclass(frozen=True)
class _Job:
    """One run of a sweep. A launcher may pickle this, and call it in another process."""

    configs: Configs
    folder: Path
    sweep_id: str

    def __call__(self, config: DictConfig) -> Outcome:
        from torchaam.cli.console import say
        from torchaam.cli.processes import run_command
        from torchaam.cli.sweeps.folders import recorded_run

        hydra = HydraConfig.get()
        out = self.folder / str(hydra.job.num)
        if (self.folder / _FAILED).exists():  # Hydra's launchers go on after an error
            return Outcome(0, out)
        try:
            settings = self.configs.settings(config)
            settings.out, settings.sweep = str(out), str(self.folder)
            shown = [re.sub(r"^([^=]*=)'(.*)'$", r"\1\2", line) for line in hydra.overrides.task]
            say(f"Run {hydra.job.num}: {' '.join(shown)}")
            with recorded_run(settings, self.sweep_id):
                return Outcome(run_command(settings), out)
        except Exception:
            with suppress(OSError):
                (self.folder / _FAILED).touch()
            raise
