"""Keeps the promise of --memory: works out what a run needs, and how much of the rest a batch may take."""

import torch

from trajd.data.files import InputError, note
from trajd.qcnet.graph import MAX_NEIGHBOURS
from trajd.training import memory
from trajd.training.costs import Costs
from trajd.training.dataset import Dataset
from trajd.training.memory import MB, size_text

_DEFAULT_SHARE = 0.75  # of what is available
_BATCH_SHARE = 0.85  # of what is left; the rest covers the error of the costs
_LIBRARY_BYTES = 96 * MB  # the code and buffers of PyTorch that the first step brings in
_THREAD_BYTES = 8 * MB
_TYPICAL_DATA_BYTES = 160 * MB
_CONTEXT_BYTES = 768 * MB  # what CUDA takes of the device, outside PyTorch's allocator
_CUDA_HOST_BYTES = 1024 * MB  # the libraries that the first step on a GPU loads
# Copies of the weights: the start, the variables, their gradient, average and best, and the optimiser's two moments.
# Small matrices have four more for the optimiser's bases.
_HELD_COPIES, _BASES_COPIES = 7, 4
_PASSING_COPIES = 5  # during the optimiser's step and while files are written, when there is no batch


class TooLittleMemory(Exception):
    """Not an InputError, which would only leave out the drive that is being read."""


class Budget:
    def __init__(self, asked: int | None, device: torch.device, weight_bytes: int, hidden: int) -> None:
        available = memory.available_bytes()
        self._asked, self._device = asked, device
        self.host = min(asked, available) if asked else int(_DEFAULT_SHARE * available)
        self._held = weight_bytes * (_HELD_COPIES + _BASES_COPIES * (hidden <= 100))
        self._passing = weight_bytes * _PASSING_COPIES
        self._libraries = _LIBRARY_BYTES + _THREAD_BYTES * torch.get_num_threads()
        self.on_device = 0
        if device.type == "cuda":
            free, total = torch.cuda.mem_get_info(device)
            self.on_device = min(asked - _CONTEXT_BYTES, int(0.95 * free)) if asked else int(_DEFAULT_SHARE * free)
            self._libraries += _CUDA_HOST_BYTES
            torch.cuda.set_per_process_memory_fraction(max(self.on_device, 64 * MB) / total, device)
        if asked and available < 0.98 * asked:
            note(f"only {size_text(available)} of memory is available, so that is the limit")
        if (needed := self._fixed() + self._passing) > self.host:
            raise InputError(self._refusal(needed + _TYPICAL_DATA_BYTES, "this model, with scenes of a common size,"))

    def _fixed(self) -> int:
        return memory.resident_bytes() + self._libraries + (self._held if self._device.type == "cpu" else 0)

    def _refusal(self, needed: int, what: str) -> str:
        limit = "--memory is" if self._asked == self.host else "what can be used here is"
        return f"{what} needs {size_text(needed + 16 * MB)} of memory, and {limit} {size_text(self.host)}"

    def check_reading(self) -> None:
        if memory.peak_bytes() > self.host:
            raise TooLittleMemory(self._refusal(memory.peak_bytes() + self._libraries + self._held, "reading the data"))

    def batch_bytes(self, dataset: Dataset, costs: Costs) -> int:
        """What one batch may cost. Call it before the first step."""
        memory.release_freed()
        sizes = dataset.sizes
        piece = costs.decoded_agent(int(sizes["widths"].sum(axis=1).max()) + MAX_NEIGHBOURS)
        least = max(int(sizes["resident"].max()) + max(piece, 32 * MB), self._passing)
        fixed = self._fixed() + 3 * dataset.largest_map_bytes + 64 * len(sizes)
        if self._device.type == "cpu":
            needed, room = fixed + int(least / _BATCH_SHARE), self.host - fixed
        else:
            room = self.on_device - self._held
            # A batch is built on the host, where it takes a small share of what it takes on the device.
            share = float((sizes["host"] / costs.each(sizes)).max())
            needed = fixed + max(int(sizes["host"].max()), int(share * least), self._passing)
            room = min(room, int((self.host - fixed) / share)) if needed <= self.host else room
            if room * _BATCH_SHARE < least and needed <= self.host:
                wanted = size_text(least / _BATCH_SHARE + self._held + _CONTEXT_BYTES + 16 * MB)
                raise InputError(f"this run needs {wanted} on the GPU, more than --memory or the GPU leaves it")
        if needed > self.host:
            raise InputError(self._refusal(needed, "this run"))
        return max(int(room * _BATCH_SHARE), least)

    def peaks(self) -> str:
        text = size_text(memory.peak_bytes())
        if self._device.type == "cuda":
            text += f" ({size_text(torch.cuda.max_memory_reserved(self._device))} of tensors on the GPU)"
        return text
