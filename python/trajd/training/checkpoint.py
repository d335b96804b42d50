"""Resume files. Each belongs to one run, and no other run reads or replaces it."""

import pickle
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from trajd.data.files import InputError, replacing

_ADVICE = "it is left as it is; name another --checkpoint, or delete it to start anew"


class Checkpoint:
    """`run` holds the plain values that decide a run's result, and a "version" that no other kind of run has used.

    Make it before any long work: it raises InputError if something else lies at `path`.
    """

    def __init__(self, path: Path, run: Mapping[str, Any]) -> None:
        self.path, self._run = path, dict(run)
        if not path.parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}")
        self._read("meta")

    def load(self) -> dict[str, Any] | None:
        """What `save` was last given, with its tensors on the CPU, or None if the run is new."""
        return self._read("cpu")

    def save(self, state: Mapping[str, Any]) -> None:
        """`state` holds tensors and plain values. Another run may have taken the path meanwhile, so it looks again."""
        self._read("meta")
        with replacing(self.path) as partial, partial.open("wb") as file:
            torch.save({**state, "recipe": self._run}, file)

    def refusal(self, cause: str) -> InputError:
        return InputError(f"{self.path} {cause}: {_ADVICE}")

    def _read(self, device: str) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        saved = None
        if self.path.is_file():
            with self.path.open("rb") as file, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                try:
                    saved = torch.load(file, map_location=device, weights_only=True)
                except (EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError, pickle.UnpicklingError):
                    saved = None
        if not isinstance(saved, dict) or not isinstance(run := saved.pop("recipe", None), dict):
            raise self.refusal("is not a checkpoint of trajkit train")
        if run != self._run:
            raise self.refusal(f"is from a run with {_difference(run, self._run)}")
        return saved


def _difference(saved: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    if saved.get("version") != wanted.get("version"):
        return f"another recipe (version {saved.get('version')}, not {wanted.get('version')})"
    keys = [key for key in {**saved, **wanted} if saved.get(key) != wanted.get(key)]
    return " and ".join(f"{key} {saved.get(key)}, not {wanted.get(key)}" for key in keys)
