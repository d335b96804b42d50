"""Which daemon a command talks to: the one that is named, the system's, or a private one."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from trajd import Client, serve
from trajd.address import DEFAULT_ADDRESS
from trajd.data.files import InputError, note
from trajd.kit.arguments import bounded


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    if key in ("listen", "model", "timeout_s"):
        raise ArgumentTypeError(f"{key} cannot be set here; see --connect, --model and --timeout")
    return key, value


def add_daemon_options(command: ArgumentParser, with_model: bool = True) -> None:
    """All but --connect, which each command words in its own way."""
    add = command.add_argument
    if with_model:
        add("--model", type=Path, metavar="FILE", help="run a private daemon with this model (default: the starter)")
    add(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="run a private daemon with this key of trajd.conf; may be repeated",
    )
    add("--token-file", type=Path, metavar="FILE", help="read the daemon's token from FILE")
    add("--wait", action="store_true", help="keep trying until the daemon is there")
    add(
        "--timeout",
        type=bounded(float, 0.001),
        default=60,
        metavar="SECONDS",
        help="give up on a silent daemon after this long (default: 60)",
    )


def asks_for_private_daemon(arguments: Namespace) -> bool:
    return bool(arguments.model or arguments.set)


def system_address(arguments: Namespace) -> str | None:
    """The default address, if there may be a daemon at it or the options expect one."""
    if asks_for_private_daemon(arguments):
        return None
    try:
        Path(DEFAULT_ADDRESS.removeprefix("unix:")).lstat()
    except FileNotFoundError:
        return DEFAULT_ADDRESS if arguments.wait or arguments.token_file else None
    except OSError:  # Connecting reports it. Scoring the starter instead would hide it.
        pass
    return DEFAULT_ADDRESS


@contextmanager
def connector(arguments: Namespace, address: str | None, is_quiet: bool = False) -> Iterator[Callable[..., Client]]:
    """Yields a function that opens a session at the address, or with a private daemon if that is None."""
    if address is not None:
        if asks_for_private_daemon(arguments):
            raise InputError("--model and --set are for a private daemon, and do not go with --connect")
        yield partial(_connect, arguments, address)
        return
    with serve(arguments.model, timeout_s=arguments.timeout, **dict(arguments.set)) as private_address:
        if not arguments.model and not is_quiet:
            note("using a private daemon with the starter model; --model or --connect chooses another")
        yield partial(_connect, arguments, private_address)


def _connect(arguments: Namespace, address: str, **options: Any) -> Client:
    token = arguments.token_file.read_bytes().removeprefix(BOM_UTF8).strip() if arguments.token_file else None
    try:
        return Client(address, name="trajkit", token=token, wait=arguments.wait, timeout_s=arguments.timeout, **options)
    except ValueError as error:
        raise InputError(str(error)) from error
