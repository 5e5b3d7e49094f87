"""The `torchaam` command. Nothing slow is imported until there is work to do."""

import argparse
import gc
import io
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from torchaam import __version__
from torchaam.configs import CONF
from torchaam.errors import InputError

# A command is conf/NAME.yaml and cli/commands/NAME.py.
COMMANDS = {
    "label": "label images in the browser, while a model learns from each",
    "train": "train a model on labelled images",
    "evaluate": "score a model on labelled images",
    "predict": "fit a model to new images",
    "track": "follow an object through a video",
    "pictures": "align, warp, average or morph images by their landmarks",
    "check": "draw a dataset's labels and rank the likely mistakes",
    "procrustes": "analyse the shapes of a run's predictions, or of labels",
    "convert": "write annotations in another format",
    "export": "write a model as ONNX",
    "demo": "write generated images and labels to try the other commands on",
    "reproduce": "run the paper's experiments",
}
_DISTRIBUTED = ("train", "evaluate", "predict")


def main(arguments: Sequence[str]) -> int:
    overview = _overview()
    command = overview.parse_args(arguments[:1] or ["--help"]).command
    options = _parser(command).parse_intermixed_args(arguments[1:])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name need not be printable
    # torchrun and schedulers end a run by SIGTERM. Raising SystemExit lets the commands clean up.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        return _run(command, options)
    except KeyboardInterrupt:
        return _failed(command, "interrupted", 130)
    except InputError as error:
        return _failed(command, error, 2)
    except ConnectionError as error:
        return _failed(command, error, 1)
    except OSError as error:
        return _failed(command, f"{error.filename}: {error.strerror}" if error.filename else error, 2)
    finally:
        signal.signal(signal.SIGTERM, previous)


def program(*command: str) -> NoReturn:
    """Run the command line, and exit with its status."""
    # Garbage collection among the many objects that torch imports would cost a fifth of a short run.
    gc.set_threshold(200_000)
    status = main([*command, *sys.argv[1:]])
    gc.freeze()
    sys.exit(status)


def _run(command: str, options: argparse.Namespace) -> int:
    from torchaam.cli.settings import Configs, as_yaml, compose_settings

    where = {"folder": options.config_dir, "name": options.config_name}
    if options.multirun:
        from torchaam.cli.sweeps import Sweep

        sweep = Sweep(Configs(command, **where), options.overrides)
        runs = sweep.planned_runs()
    else:
        runs = [compose_settings(command, options.overrides, **where)]
    if options.cfg:
        print("---\n".join(map(as_yaml, runs)), end="")
        return 0
    for settings in runs:
        settings.require_all()

    from torchaam.cli import processes

    with processes.joined(allowed=command in _DISTRIBUTED):
        return sweep.launch(len(runs)) if options.multirun else processes.run_command(runs[0])


def _failed(command: str, reason: object, status: int) -> int:
    print(f"torchaam {command}: {reason}", file=sys.stderr)
    return status


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "torchaam",
        usage="torchaam COMMAND [setting=value ...]",
        description="\n".join(["commands:", *(f"  {name:<12}{what}" for name, what in COMMANDS.items())]),
        epilog="torchaam COMMAND --help lists its settings.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"torchaam {__version__}")
    return parser


def _parser(command: str) -> argparse.ArgumentParser:
    config = (CONF / f"{command}.yaml").read_text("utf-8")
    sections = [f"settings (??? must be given):\n\n{config}"]
    for group in ("model", "data"):
        if f"- {group}:" in config:
            sections.append(f"{group}= " + " | ".join(sorted(f.stem for f in (CONF / group).glob("*.yaml"))))
    if "- data:" in config:
        sections.append("\nunder data.:\n\n" + (CONF / "data" / "default.yaml").read_text("utf-8"))
    parser = argparse.ArgumentParser(
        f"torchaam {command}",
        description=COMMANDS[command],
        epilog="\n".join(sections),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("overrides", nargs="*", metavar="setting=value", help="in Hydra's syntax")
    parser.add_argument("-m", "--multirun", action="store_true", help="run a sweep, such as seed=0,1,2")
    parser.add_argument("-c", "--cfg", choices=["job"], help="print the settings, and run nothing")
    parser.add_argument("-cd", "--config-dir", metavar="DIR", help="holds your own model/, data/, predictor/")
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="your own YAML file of these settings")
    return parser
