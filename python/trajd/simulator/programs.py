"""Runs SUMO's programs, from the package eclipse-sumo."""

import subprocess
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import sumo

from trajd.data.files import InputError


def run(program: str, folder: Path, options: dict[str, object]) -> None:
    arguments = [f"--{name}={value}" for name, value in {"xml-validation": "never", **options}.items()]
    done = subprocess.run(
        [Path(sumo.SUMO_HOME, "bin", program), "--no-warnings", *arguments], cwd=folder, capture_output=True, text=True
    )
    if done.returncode:
        raise InputError(f"SUMO's {program} failed: {done.stderr.strip()}")


def add(parent: Element, tag: str, attributes: dict[str, object]) -> Element:
    texts = {name: f"{value:.3f}" if isinstance(value, float) else str(value) for name, value in attributes.items()}
    return SubElement(parent, tag, texts)
