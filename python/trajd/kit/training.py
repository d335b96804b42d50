"""trajkit train: its options, and the choice between recorded drives and the starter's recipe."""

import argparse
import re
from pathlib import Path

from trajd.data.drives import DriveOptions
from trajd.data.files import InputError
from trajd.kit.arguments import add_output, bounded
from trajd.kit.importing import add_drive_options, drive_options
from trajd.training.options import TrainingOptions
from trajd.training.sizes import SIZES

STARTER_STEPS = 14_000
_ONLY_WITH_DATA = (
    "validation",
    "parent",
    "size",
    "memory",
    "minutes",
    "every",
    "step_agents",
    "rate",
    "name",
    "notice",
)


def memory_size(text: str) -> int:
    match = re.fullmatch(r"(\d+\.?\d*) ?([KMGT]?)(?:I?B)?", text.strip().upper())
    size = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else 0
    if size < 1 << 20:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 4G or 1500M")
    return size


def _device(text: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not cpu, cuda or cuda:N")
    return text


def add_train_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add_output(command, "MODEL.safetensors")
    add("--device", type=_device, default="cpu", help="cpu (the default), cuda or cuda:N")
    add("--seed", type=bounded(int, 0), default=0, metavar="N", help="default: 0")
    add(
        "--steps",
        type=bounded(int, 1),
        metavar="N",
        help=f"default: 10 epochs with --from, 40 from scratch, and {STARTER_STEPS} steps without --data",
    )
    add(
        "--checkpoint",
        type=Path,
        metavar="FILE",
        help="saved as the run goes, and resumed from (default: the output's name plus .resume)",
    )
    add(
        "--validation-scenes",
        type=bounded(int, 0),
        metavar="N",
        help="without --data: simulated scenes to score the result on (default: 100)",
    )
    _add_data_options(command)
    add_drive_options(command)


def _add_data_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("training on your own drives")
    add, add_start = group.add_argument, group.add_mutually_exclusive_group().add_argument
    for flag, text in (
        ("--data", "recordings, Argoverse 2 folders, or anything else that trajkit import reads"),
        ("--validation", "drives to validate on (default: some drives of --data, or the end of each)"),
    ):
        add(flag, type=Path, nargs="+", action="extend", metavar="PATH", help=text)
    add_start("--from", dest="parent", type=Path, metavar="MODEL", help="fine-tune this model")
    add_start("--size", choices=SIZES, help="of a model that is trained from scratch (default: small)")
    add(
        "--memory",
        type=memory_size,
        metavar="SIZE",
        help="the most that the process may use, and the GPU too, such as 4G (default: 3/4 of what is available)",
    )
    add("--minutes", type=bounded(float, 0.01), metavar="N", help="end after this long, reading included")
    add(
        "--every",
        type=bounded(float, 0.01),
        metavar="SECONDS",
        help="between the frames to learn from (default: 0.5, and only frame 49 of an Argoverse 2 scenario)",
    )
    add(
        "--step-agents",
        type=bounded(int, 1),
        metavar="N",
        help="a step has the edges of N average agents (default: 48)",
    )
    add("--rate", type=bounded(float, 1e-9, 1), help="the peak learning rate (default: by the model's size)")
    add("--name", help="what the daemon calls the model (default: the output's name)")
    add("--notice", metavar="TEXT", help="what clients should know, before the sentences on what it was trained on")


def train_model(arguments: argparse.Namespace) -> None:
    checkpoint = arguments.checkpoint or Path(f"{arguments.output}.resume")
    given = {name: value for name in _ONLY_WITH_DATA if (value := getattr(arguments, name)) is not None}
    drives = drive_options(arguments)
    if arguments.data is None:
        if given or drives != DriveOptions():
            flag = next((f"--{name}".replace("parent", "from").replace("_", "-") for name in given), "reading drives")
            raise InputError(f"{flag} needs --data; without it, train runs the starter's recipe on simulated traffic")
        _train_starter(arguments, checkpoint)
        return
    if arguments.validation_scenes is not None:
        raise InputError("--validation-scenes is for simulated traffic; with --data, --validation names drives")
    from trajd.training.train import train

    common = {name: getattr(arguments, name) for name in ("data", "output", "device", "seed", "steps")}
    print(train(TrainingOptions(**common, **given, checkpoint=checkpoint, drives=drives)))


def _train_starter(arguments: argparse.Namespace, checkpoint: Path) -> None:
    from trajd.starter.recipe import train, validate
    from trajd.training.devices import open_device

    steps = arguments.steps or STARTER_STEPS
    model = train(arguments.output, checkpoint, arguments.seed, steps, open_device(arguments.device))
    scenes = 100 if arguments.validation_scenes is None else arguments.validation_scenes
    for name, scores in validate(model, scenes).items():
        print(f"{name:20}", *(f"{metric} {scores[metric]:.3f} " for metric in ("minFDE1", "minADE6", "minFDE6", "MR6")))
