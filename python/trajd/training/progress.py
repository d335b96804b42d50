"""Progress on standard error: a bar on a terminal, and now and then a line in a log."""

import time

from tqdm import tqdm

from trajd.data.files import note

_LINE_EVERY_S = 30


class Progress:
    def __init__(self, what: str) -> None:
        self._what, self._shown_s = what, time.monotonic()
        self._bar = tqdm(total=1.0, desc=what, disable=None, leave=False, bar_format="{l_bar}{bar}| {elapsed}{postfix}")

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def show(self, share: float, text: str) -> None:
        if not self._bar.disable:
            self._bar.set_postfix_str(text, refresh=False)
            self._bar.update(min(share, 1.0) - self._bar.n)
        elif time.monotonic() - self._shown_s >= _LINE_EVERY_S:
            self._shown_s = time.monotonic()
            note(f"{self._what}: {share:.0%}, {text}")
