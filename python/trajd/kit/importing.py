"""trajkit import, and its options, which the other commands that read drives share."""

import argparse
import re
from pathlib import Path
from typing import Any

from trajd.data.drives import BAG_OPTIONS, CSV_OPTIONS, DriveOptions, read_drive
from trajd.data.files import InputError
from trajd.data.recording import write_recording
from trajd.data.sources import joined_source
from trajd.data.tabular.options import HEADING_UNITS, LENGTH_UNITS, SPEED_UNITS, TIME_UNITS
from trajd.data.tabular.track_columns import TRACK_COLUMNS
from trajd.kit.arguments import add_output, bounded
from trajd.names import AGENT_TYPES


def _column_choice(text: str) -> tuple[str, str]:
    key, equals, title = text.partition("=")
    if not equals or key.lower() not in TRACK_COLUMNS:
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=TITLE, where KEY is one of {', '.join(TRACK_COLUMNS)}")
    if not title and TRACK_COLUMNS[key.lower()].is_required:
        raise argparse.ArgumentTypeError(f"{key} needs a title, since no track can do without it")
    return key.lower(), title


def _type_choice(text: str) -> tuple[str, str]:
    word, _, name = text.rpartition("=")
    if not word or name.lower() not in AGENT_TYPES.numbers:
        types = ", ".join(AGENT_TYPES.numbers)
        raise argparse.ArgumentTypeError(f"{text!r} is not WORD=TYPE, where TYPE is one of {types}")
    return word, name.lower()


def add_import_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add(
        "scene",
        type=Path,
        nargs="+",
        metavar="SCENE",
        help="an Argoverse 2 scenario's folder, a CommonRoad file, a rosbag2's folder or files, or CSV files",
    )
    add_output(command, "RECORDING")
    add("--whole-histories", action="store_true", help="repeat the last 6 s of states in every frame")
    add("--map-every-frame", action="store_true", help="repeat the map in every frame")
    add_drive_options(command)


def add_drive_options(command: argparse.ArgumentParser) -> None:
    """The options that say how to read a drive. `drive_options` collects them."""
    add = command.add_argument
    add("--ego", metavar="ID", help="the ego's track (default: one called AV or ego)")
    add(
        "--input",
        choices=("live", "verbatim"),
        help="how the daemon treats the recording (default: verbatim for a scenario or with --max-gap 0, else live)",
    )
    add(
        "--max-gap",
        type=bounded(float, 0),
        metavar="SECONDS",
        help="interpolate gaps up to this long (default: 0 for a verbatim scenario, else 0.75)",
    )
    _add_map_options(command)
    _add_bag_options(command)
    _add_csv_options(command)


def _add_map_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("for the map")
    group.add_argument(
        "--map",
        type=Path,
        metavar="FILE",
        help="a Lanelet2 map (.osm), an Argoverse 2 map (.json), or a CSV file with the columns lane, x, y",
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("--projector", type=Path, metavar="FILE.yaml", help="Autoware's map_projector_info.yaml for a Lanelet2 map")
    add("--origin", metavar="LAT,LON", help="its metres are UTM less this point's, which may be utm:EASTING,NORTHING")
    # Without this, the argparse of older Pythons takes a southern origin, such as -33.9,151.2, for an option.
    command._negative_number_matcher = re.compile(r"-\.?\d")


def _add_bag_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("for bags").add_argument
    add("--topic", help="the topic of the objects (default: Autoware's tracked objects)")
    add("--odometry-topic", metavar="TOPIC", help="the ego's, or '' for none (default: /localization/kinematic_state)")
    add("--map-frame", metavar="NAME", help="the frame that messages must be in (default: map)")
    add(
        "--ego-offset",
        type=bounded(float, -20, 20),
        metavar="METRES",
        help="from the ego's rear axle to the centre of its box (default: 1.4)",
    )


def _add_csv_options(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("for CSV files")
    add = group.add_argument
    add(
        "--column",
        type=_column_choice,
        action="append",
        default=[],
        metavar="KEY=TITLE",
        help=f"name the column for one of {', '.join(TRACK_COLUMNS)}, or ignore it with KEY=; may be repeated",
    )
    add("--case", metavar="ID", help="the scene to take from a file of several")
    add("--repeats", choices=("first", "last"), help="which of a track's states with the same time to keep")
    clock = group.add_mutually_exclusive_group().add_argument
    clock("--time-unit", choices=TIME_UNITS, help="default: what the header says, or s")
    clock("--frame-rate", type=bounded(float, 0.001, 1e6), metavar="HZ", help="take the times from frame numbers")
    add("--length-unit", choices=LENGTH_UNITS, help="default: what the header says, or m")
    add("--speed-unit", choices=SPEED_UNITS, help="default: what the header says, or m/s")
    add("--heading-unit", choices=HEADING_UNITS, help="default: what the header says, or rad; deg with --compass")
    add("--compass", action="store_true", help="headings are bearings, clockwise from north")
    add("--y-axis", choices=("up", "down"), help="down, as in an image, negates y (default: up; down for highD)")
    add(
        "--position",
        choices=("centre", "front", "corner"),
        help="the point of the box that x and y give; it is moved to the centre (default: centre; corner for highD)",
    )
    add(
        "--derive",
        choices=("heading", "velocity"),
        action="append",
        default=[],
        help="ignore the file's values, and derive them from the positions; may be repeated",
    )
    add(
        "--type",
        type=_type_choice,
        action="append",
        default=[],
        metavar="WORD=TYPE",
        help="read a word of the file as this agent type; may be repeated",
    )
    add(
        "--default-type",
        choices=AGENT_TYPES.numbers,
        metavar="TYPE",
        help="for agents whose type is missing, or an unknown word",
    )
    add("--decimal", choices=("point", "comma"), help="default: what the numbers show")


def drive_options(arguments: argparse.Namespace, **others: Any) -> DriveOptions:
    def given(names: tuple[str, ...]) -> dict[str, Any]:
        values = {name: getattr(arguments, name) for name in names}
        return {name: each for name, each in values.items() if each is not None and each is not False and each != []}

    csv = {name: dict(value) if name in ("column", "type") else value for name, value in given(CSV_OPTIONS).items()}
    common = given(("ego", "input", "max_gap", "map", "projector", "origin"))
    return DriveOptions(**common, **others, csv=csv, bag=given(BAG_OPTIONS))


def import_scene(arguments: argparse.Namespace) -> None:
    source = joined_source(arguments.scene)
    if source.kind == "recording":
        raise InputError(f"{source.name} is a recording already")
    options = drive_options(
        arguments, whole_histories=arguments.whole_histories, map_every_frame=arguments.map_every_frame
    )
    options.check([source])
    write_recording(arguments.output, read_drive(source, options).requests())
