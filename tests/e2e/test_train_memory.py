"""The promise of trajkit train --memory."""

import re

import pytest

from harness import FIXTURES, trajkit
from train_memory import MB, train_under_limit, write_traffic
from trajd.training.memory import available_bytes

pytestmark = pytest.mark.torch


def test_the_memory_that_a_refusal_names_is_enough(tmp_path):
    drive = write_traffic(tmp_path / "drive.rec", 1)
    model = ("--from", FIXTURES / "odd.safetensors")
    said = trajkit("train", "--data", drive, *model, "--memory", "50M", "-o", tmp_path / "model", status=1).stderr
    assert "--memory is 50 MB" in said
    limit_mb = int(re.search(r"needs (\d+) MB", said)[1])
    # The kernel's limit also counts memory that is mapped and never touched.
    done, first_mb, last_mb = train_under_limit(tmp_path, (10, 100), limit_mb, limit_mb + 1024, *model, "--steps", 3)
    assert "computed in pieces" in done.stderr
    assert last_mb <= min(limit_mb, 1.1 * first_mb)


@pytest.mark.parametrize(
    ("line", "folder", "limit", "used"),
    [("0::/a/b", "", "memory.max", "anon"), ("4:memory:/a/b", "memory", "memory.limit_in_bytes", "total_rss")],
)
def test_the_limit_of_any_cgroup_above_counts_less_what_others_use(tmp_path, line, folder, limit, used):
    files = {
        "proc/self/status": "Name:\tx\nVmSize:\t 9000 kB\nVmData:\t 5000 kB\nVmRSS:\t 4096 kB\nRssAnon:\t 1024 kB\n",
        "proc/meminfo": "MemAvailable: 8000000 kB\n",
        "proc/self/cgroup": f"7:cpu,cpuacct:/\n{line}\n",
        f"sys/fs/cgroup/{folder}/a/b/{limit}": "max\n",
        f"sys/fs/cgroup/{folder}/a/{limit}": f"{500 * MB}\n",
        f"sys/fs/cgroup/{folder}/a/memory.stat": f"file 77\n{used} {101 * MB}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert available_bytes(tmp_path) == 400 * MB
