"""The loop of a training run: its schedule, when it validates, what it keeps, and how it resumes."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass

from trajd.arrays import Ints
from trajd.data.files import InputError, note
from trajd.training import memory
from trajd.training.batching import Batching
from trajd.training.checkpoint import Checkpoint
from trajd.training.holdout import Holdout
from trajd.training.options import TrainingOptions
from trajd.training.progress import Progress
from trajd.training.trainer import Errors, Trainer

_FINE_TUNING_EPOCHS, _NEW_EPOCHS, _LEAST_STEPS = 10, 40, 200
_WARM_UP_STEPS = 40
_SAVE_EVERY_S = 60
_MOST_VALIDATION_STEPS, _VALIDATION_TIME_SHARE = 500, 0.05
_MOST_SKIPPED = 20  # steps in a row


@dataclass
class Standing:
    """How far a run has come. It is saved with the weights."""

    step: int = 0
    epoch: int = 0
    step_of_epoch: int = 0
    seconds: float = 0.0
    validation_steps: int = 0  # how many of the held-out steps are scored
    validation_seconds: float = 0.0
    first_errors: Errors = (math.inf, math.inf)
    best_errors: Errors = (math.inf, math.inf)
    best_step: int = 0


def errors_text(errors: Errors) -> str:
    return f"likeliest mode {errors[0]:.3f} m, best mode {errors[1]:.3f} m"


class Run:
    def __init__(
        self, options: TrainingOptions, trainer: Trainer, batching: Batching, holdout: Holdout, started_s: float
    ) -> None:
        self._options, self._trainer, self._batching, self._holdout = options, trainer, batching, holdout
        self._started_s, self._saved_s = started_s, time.monotonic()
        self._validation = batching.epoch(holdout.validation, 0, 0)[:_MOST_VALIDATION_STEPS]
        self._steps = options.steps
        if options.steps is None and options.minutes is None:
            epochs = _FINE_TUNING_EPOCHS if options.parent else _NEW_EPOCHS
            self._steps = max(epochs * len(batching.steps(holdout.training)), _LEAST_STEPS)
        self.standing = Standing()

    def begin(self, checkpoint: Checkpoint, data_digest: str) -> None:
        """Resumes, or else scores the weights that the run starts from."""
        self._checkpoint, self._digest = checkpoint, data_digest
        if saved := checkpoint.load():
            if saved["data"] != data_digest:
                raise checkpoint.refusal("is from a run with other data")
            self._trainer.restore(saved["trainer"])
            self.standing = Standing(**saved["standing"])
            self._started_s = min(self._started_s, time.monotonic() - self.standing.seconds)
            note(f"resuming from step {self.standing.step}")
            return
        started_s = time.monotonic()
        self.standing.first_errors = self._trainer.validate(self._first_validation_steps())
        self.standing.validation_seconds = time.monotonic() - started_s
        if self._options.parent:
            self.standing.best_errors = self.standing.first_errors
            note(f"before training: {errors_text(self.standing.first_errors)}")

    def _first_validation_steps(self) -> Iterator[Ints]:
        """A short run scores only as much of what is held out as it can afford."""
        until_s = time.monotonic() + 60 * _VALIDATION_TIME_SHARE * (self._options.minutes or math.inf)
        for samples in self._validation[: max(self._steps // 2, 10) if self._steps else None]:
            yield samples
            self.standing.validation_steps += 1
            if time.monotonic() > until_s:
                return

    def _share_done(self) -> float:
        standing, minutes = self.standing, self._options.minutes
        standing.seconds = time.monotonic() - self._started_s
        by_time = (standing.seconds + standing.validation_seconds) / (60 * minutes) if minutes else 0.0
        return max(standing.step / self._steps if self._steps else 0.0, by_time if standing.step else 0.0)

    def _training_steps(self) -> Iterator[Ints]:
        standing = self.standing
        while True:
            steps = self._batching.epoch(self._holdout.training, self._options.seed, standing.epoch)
            for samples in steps[standing.step_of_epoch :]:
                standing.step_of_epoch += 1
                yield samples
            standing.epoch, standing.step_of_epoch = standing.epoch + 1, 0

    def train(self, peak_rate: float, write_best: Callable[[], None]) -> None:
        standing, steps, skipped = self.standing, self._training_steps(), 0
        warm_up = min(_WARM_UP_STEPS, (self._steps or math.inf) / 4)
        steady_bytes, done = memory.peak_bytes(), self._share_done()
        with Progress("training") as progress:
            while done < 1:
                rate = peak_rate * min((standing.step + 1) / warm_up, 1.0, (1 - done) / 0.7 + 0.005)
                # New modes must first spread out.
                slack = 0.01 + (0 if self._options.parent else 0.3 * max(0.0, 1 - done / 0.08))
                loss = self._trainer.step(next(steps), rate, slack)
                if (skipped := skipped + 1 if math.isnan(loss) else 0) == _MOST_SKIPPED:
                    raise InputError(f"the gradient of {skipped} steps in a row was not finite; try a lower --rate")
                standing.step += 1
                done = self._share_done()
                progress.show(done, f"step {standing.step}, epoch {standing.epoch + 1}, loss {loss:.2f}")
                if memory.resident_bytes() > steady_bytes:
                    memory.release_freed()
                validates = done >= 1 or standing.step % max(3 * standing.validation_steps, 50) == 0
                if validates:
                    self._validate(done, write_best)
                if validates or time.monotonic() - self._saved_s > _SAVE_EVERY_S:
                    self._save()

    def _validate(self, done: float, write_best: Callable[[], None]) -> None:
        standing = self.standing
        errors = self._trainer.validate(self._validation[: standing.validation_steps])
        is_no_worse = all(now <= first for now, first in zip(errors, standing.first_errors, strict=True))
        is_best = sum(errors) < sum(standing.best_errors) and (is_no_worse or not self._options.parent)
        if is_best:
            standing.best_errors, standing.best_step = errors, standing.step
            self._trainer.keep_as_best()
            write_best()
        note(f"step {standing.step} ({min(done, 1):.0%}): {errors_text(errors)}{'; kept' * is_best}")

    def _save(self) -> None:
        state = {"data": self._digest, "standing": asdict(self.standing), "trainer": self._trainer.state()}
        self._checkpoint.save(state)
        self._saved_s = time.monotonic()
