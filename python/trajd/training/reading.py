"""Fills a data set from the user's files. A drive that cannot be read is left out, and the others are kept."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from trajd.data.drives import DriveOptions, read_drive
from trajd.data.files import InputError, note
from trajd.data.sources import Source, find_sources
from trajd.training.dataset import Dataset, DriveEntry
from trajd.training.progress import Progress
from trajd.training.samples import LEAST_TRUTH, Sample, Sampler

_BENCHMARK_FRAME = 49  # Argoverse 2 forecasts from it


def read_data(
    dataset: Dataset,
    data: Sequence[Path],
    held_out: Sequence[Path],
    options: DriveOptions,
    every_s: float | None,
    check_memory: Callable[[], None],
) -> None:
    """A drive that is among both `data` and `held_out`, even as a copy, is only held out."""
    chosen = find_sources(held_out, options.map)
    taken = {source.paths[0].resolve() for source in chosen}
    sources = chosen + [each for each in find_sources(data, options.map) if each.paths[0].resolve() not in taken]
    options.check(sources)
    with Progress("reading") as progress:
        for place, source in enumerate(sources):

            def on_sample(done: int = place) -> None:
                check_memory()
                progress.show(done / len(sources), f"drive {done + 1} of {len(sources)}")

            try:
                _add(dataset, source, place < len(chosen), options, every_s, on_sample)
            except (InputError, OSError) as error:
                if len(sources) == 1 or (isinstance(error, OSError) and error.filename is None):  # the scratch file
                    raise
                note(f"left out {source.name}: {error}")
    if not dataset.drives:
        raise InputError("no drive has anything to train on")


def _add(
    dataset: Dataset,
    source: Source,
    is_held_out: bool,
    options: DriveOptions,
    every_s: float | None,
    on_sample: Callable[[], None],
) -> None:
    hyper, drive = dataset.hyper, read_drive(source, options, streaming=True)
    only_frame = _BENCHMARK_FRAME if source.kind == "scenario" and every_s is None else None
    sampler = Sampler(hyper, every_s or 0.5, only_frame)

    def samples() -> Iterator[Sample]:
        for sample in sampler.samples(drive.requests()):
            yield sample
            on_sample()

    name = Path(source.paths[0]).absolute().name
    count = dataset.add(samples(), lambda: DriveEntry(name, source.kind, sampler.reach_ns, is_held_out))
    if sampler.refusals:
        note(f"{source.name}: the daemon would refuse {sampler.refusals} of its frames. {sampler.first_refusal}")
    if count is None:
        raise InputError("it repeats another drive")
    if count == 0:
        least_s = LEAST_TRUTH * hyper.num_future_steps * hyper.step_seconds
        raise InputError(f"no agent of {name} is still there {least_s:.3g} s after a frame that would be forecast")
