"""The device to train on."""

import os

import torch

from trajd.data.files import InputError


def open_device(name: str) -> torch.device:
    """`name` is cpu, cuda or cuda:N."""
    device = torch.device(name)
    if device.type == "cuda":
        # Batches of many sizes would otherwise leave holes that no later one fits.
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if (device.index or 0) >= count:
            cause = f"finds {count or 'no'} GPU{'s' * (count > 1)}" if torch.version.cuda else "was built without CUDA"
            raise InputError(f"cannot train on {name}: this PyTorch {cause}")
        device = torch.device("cuda", device.index or 0)
    return device
