"""What a user can ask of a training run on recorded drives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trajd.data.drives import DriveOptions


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Each field is the option of trajkit train that has its name, and `parent` is --from."""

    data: Sequence[Path]
    output: Path
    checkpoint: Path
    validation: Sequence[Path] = ()
    drives: DriveOptions = field(default_factory=DriveOptions)
    parent: Path | None = None
    size: str = "small"
    memory: int | None = None  # bytes
    device: str = "cpu"
    seed: int = 0
    steps: int | None = None
    minutes: float | None = None
    every: float | None = None  # s
    step_agents: int = 48
    rate: float | None = None
    name: str | None = None
    notice: str = ""
