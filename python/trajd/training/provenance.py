"""What a trained model's file says about where it came from."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from trajd.data.files import printable
from trajd.training.dataset import Dataset
from trajd.training.holdout import Holdout

_MOST_NAMES = 100
_PARENT_KEYS = ("name", "notice", "checksum")
_LICENCE = "Argoverse 2 is licensed for non-commercial use only."


@dataclass(frozen=True)
class Provenance:
    notice: str
    max_speed_mps: float
    training: dict[str, Any]


def describe(dataset: Dataset, holdout: Holdout, parent: Mapping[str, str] | None, own_notice: str) -> Provenance:
    """`parent` is the metadata of the model that training starts from."""
    trained = dataset.index[holdout.training]
    drives = [dataset.drives[each] for each in np.unique(trained["drive"])]
    futures = int(trained["size"]["agents"].sum())
    training: dict[str, Any] = {
        "drives": len(drives),
        "names": [printable(drive.name) for drive in drives[:_MOST_NAMES]],
        "frames": len(np.unique(trained[["drive", "stamp_ns"]])),
        "futures": futures,
        "data_digest": dataset.digest,
        "held_out": holdout.method,
    }
    speed = max(math.ceil(trained["top_speed_mps"].max()), 1.0)
    data = f"{futures:,} futures of {len(drives):,} drive{'s' * (len(drives) > 1)}"
    sentences = [own_notice, f"{'Trained' if parent is None else 'Fine-tuned'} on {data}."]
    if any(drive.kind == "scenario" for drive in drives) and _LICENCE not in (parent or {}).get("notice", ""):
        sentences.append(f"Some are in the format of Argoverse 2. {_LICENCE}")
    if parent is not None:
        training["parent"] = {key: parent[key] for key in _PARENT_KEYS if key in parent}
        if earlier := _earlier_training(parent):
            training["parent"]["training"] = earlier
        speed = max(speed, float(parent.get("max_speed_mps", 0)))
        if parent.get("notice"):
            sentences.append(f"The model that it started from says: {parent['notice']}")
    return Provenance(" ".join(filter(None, sentences)), speed, training)


def _earlier_training(parent: Mapping[str, str]) -> dict[str, Any] | None:
    try:
        earlier = json.loads(parent.get("training", "null"))
    except ValueError:
        return None
    return earlier if isinstance(earlier, dict) else None
