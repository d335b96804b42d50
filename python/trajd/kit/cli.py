"""The trajkit command line."""

import argparse
import os
import sys
from importlib.metadata import version
from pathlib import Path

from trajd import TrajdError
from trajd.data.files import InputError, note
from trajd.kit import commands
from trajd.kit.arguments import add_output, bounded
from trajd.kit.daemon import add_daemon_options
from trajd.kit.evaluate import add_eval_options, evaluate
from trajd.kit.formula import MODELS
from trajd.kit.importing import add_import_options, import_scene
from trajd.kit.interrupts import unwinding_on_signals
from trajd.kit.training import add_train_options, train_model


def _convert_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("checkpoint", type=Path, metavar="CHECKPOINT", help="a Lightning checkpoint, a state dict or safetensors")
    add_output(command, "MODEL.safetensors")
    add(
        "--hyper",
        action="append",
        default=[],
        metavar="FILE|KEY=VALUE",
        help="hyper-parameters as a JSON or YAML file, or a single one; may be repeated, and the last wins",
    )
    add("--prefix", metavar="NAME", help="which of several QCNets in the file to take, such as ema")
    add("--name", help="what the daemon calls the model (default: the checkpoint's file name)")
    add("--notice", default="", metavar="TEXT", help="what clients should know before they rely on it")
    add(
        "--step-seconds",
        type=bounded(float, 0.01, 10),
        metavar="SECONDS",
        help="the step that it was trained with (default: 0.1)",
    )
    add(
        "--max-speed",
        type=bounded(float, 0.1, 200),
        metavar="M/S",
        help="the top speed that it was trained for; the daemon warns above it (default: none)",
    )


def _verify_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("model_file", type=Path, metavar="MODEL", help="the model file that the daemon should be serving")
    add("--connect", metavar="ADDRESS", help="unix:PATH or tcp:HOST:PORT (default: a private daemon with MODEL)")
    add("--scene", type=Path, metavar="PATH", help="a recording or a scenario (default: a generated ring road)")
    add("--frame", type=bounded(int, 0, 2**64), metavar="ID", help="of the scene (default: 49, or else the middle one)")
    add("--json", action="store_true", help="print JSON")
    add_daemon_options(command, with_model=False)


def _formula_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", choices=MODELS)
    add_output(command, "MODEL.safetensors")


def _plot_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("recording", type=Path, metavar="RECORDING", help="a recording, or an Argoverse 2 scenario's folder")
    add_output(command, "PICTURE", "one frame as .png, .svg or .pdf, or an animation as .gif or .mp4")
    source = command.add_mutually_exclusive_group().add_argument
    source("--connect", metavar="ADDRESS", help="take the forecasts from this daemon (default: a private one)")
    source("--forecasts", type=Path, metavar="FILE.jsonl", help="take them from the output of trajctl replay")
    source("--no-forecasts", action="store_true", help="draw only the tracks and the map")
    add(
        "--frame",
        type=int,
        metavar="ID",
        help="the frame to draw (default: 49, or else the middle one), or to start an animation at",
    )
    add("--last-frame", type=int, metavar="ID", help="the frame to end an animation at")
    add(
        "--agent",
        action="append",
        default=[],
        metavar="ID",
        help="draw only this agent's forecast, and centre on it; may be repeated",
    )
    add("--width", type=bounded(float, 1), metavar="METRES", help="of the view (default: what the agents need)")
    add_daemon_options(command)


_COMMANDS = {
    "import": ("make a recording from a scenario, a bag, CommonRoad or CSV files", add_import_options, import_scene),
    "convert": ("make a model file from a QCNet checkpoint", _convert_options, commands.convert_checkpoint),
    "verify": ("compare a daemon's forecasts with PyTorch's", _verify_options, commands.verify_daemon),
    "formula-weights": ("make a model file for tests and benchmarks", _formula_options, commands.formula_weights),
    "eval": ("score a model on drives or Argoverse 2 scenarios", add_eval_options, evaluate),
    "plot": ("draw a replay as a picture or an animation", _plot_options, commands.plot_replay),
    "train": ("train a model on your drives, or the starter on simulated traffic", add_train_options, train_model),
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="trajkit", description="Scenes, models, scores and pictures for trajd.")
    parser.add_argument("--version", action="version", version=f"trajkit {version('trajd')}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (summary, add_options, run) in _COMMANDS.items():
        command = subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        add_options(command)
        command.set_defaults(run=run)
    return parser


def main() -> int:
    arguments = make_parser().parse_args()
    try:
        with unwinding_on_signals():
            arguments.run(arguments)
        sys.stdout.flush()
        return 0
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader has gone, and Python would complain of it again on its way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except ModuleNotFoundError as error:
        if not (package := {"torch": "PyTorch", "sumo": "SUMO"}.get(error.name or "")):
            raise
        extra = f"install trajd with its extra [{error.name}]"
        note(f"this command needs {package}: run `make torch` in the checkout, or {extra}")
    except (InputError, TrajdError) as error:
        note(str(error))
    except OSError as error:
        note(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    return 1
