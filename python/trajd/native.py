"""Finds the programs and libraries that are written in C.

They lie under a prefix, in `bin` and `lib`: inside this package, in a checkout's build folder, or where trajd is
installed.
"""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from trajd.errors import TrajdError

_PACKAGE = Path(__file__).resolve().parent
BUNDLED_PREFIX = _PACKAGE / "_native"


class NotInstalled(TrajdError):
    """The package lacks a part that is written in C."""


def prefixes() -> Iterator[Path]:
    """The prefixes to look under, in order. They need not exist."""
    yield BUNDLED_PREFIX
    checkout = _PACKAGE.parents[1]
    if (checkout / "proto" / "trajd.proto").is_file():
        yield checkout / os.environ.get("TRAJD_BUILD", "build")
    if daemon := shutil.which("trajd"):
        yield Path(daemon).resolve().parents[1]
    yield Path(sys.prefix)


def find_daemon() -> Path:
    for prefix in prefixes():
        if found := shutil.which(prefix / "bin" / "trajd"):
            return Path(found).absolute()
    raise NotInstalled(f"there is no daemon to run: {_remedy('daemon')}")


def _remedy(part: str) -> str:
    """hatch_build.py leaves a note for each part that it could not build."""
    note = BUNDLED_PREFIX / f"no-{part}.txt"
    return note.read_text().strip() if note.is_file() else "build trajd with make, or install it"


def load_library(soname: str, part: str = "lanelet2") -> ctypes.CDLL:
    """Loads a shared library from one of the prefixes, or else from where the system's loader looks."""
    path = next((path for prefix in prefixes() if (path := prefix / "lib" / soname).is_file()), soname)
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise NotInstalled(f"cannot load {soname}: {_remedy(part)} ({error})") from None
