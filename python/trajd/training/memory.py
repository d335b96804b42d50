"""What memory this process has used and may use, and how its allocator treats what is freed."""

import ctypes
import resource
from collections.abc import Iterator
from pathlib import Path

MB = 1 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_CGROUP_FILES = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}  # versions 2 and 1


def size_text(size: float) -> str:
    """Rounded up, in a form that --memory takes."""
    return f"{-int(-size // MB)} MB"


def _table(path: Path) -> dict[str, int]:
    """The numbers of a file that has a name and a value on each line. Those in kB become bytes."""
    rows = (line.replace(":", " ").split() for line in path.read_text(errors="replace").splitlines())
    return {row[0]: int(row[1]) * (1024 if row[-1] == "kB" else 1) for row in rows if row[1:] and row[1].isdigit()}


def resident_bytes() -> int:
    return _table(Path("/proc/self/status"))["VmRSS"]


def peak_bytes() -> int:
    return _table(Path("/proc/self/status"))["VmHWM"]


def available_bytes(root: Path = Path("/")) -> int:
    """How large the process can grow: the least that the machine, its cgroups and its resource limits leave it."""
    own = _table(root / "proc/self/status")
    limits = [_table(root / "proc/meminfo")["MemAvailable"] + own["VmRSS"]]
    limits += [limit - max(used - own["RssAnon"], 0) for limit, used in _cgroup_limits(root)]
    for kind, counted in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(limit - own[counted] + own["VmRSS"])
    return min(limits)


def _cgroup_limits(root: Path) -> Iterator[tuple[int, int]]:
    """The limit of each cgroup above the process, and its memory that cannot be reclaimed."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller in _CGROUP_FILES:
            limit_file, used = _CGROUP_FILES[controller]
            for group in (Path(path), *Path(path).parents):
                file = root / "sys/fs/cgroup" / controller / group.relative_to("/") / limit_file
                if file.is_file() and (limit := file.read_text().strip()).isdigit():
                    yield int(limit), _table(file.with_name("memory.stat")).get(used, 0)


def set_allocator(reuses: bool) -> None:
    """Reusing freed blocks is faster, but the holes between them add up. Otherwise each goes back to the system."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 32 * MB if reuses else MB // 16)
    mallopt(_M_TRIM_THRESHOLD, 1024 * MB if reuses else MB)


def release_freed() -> None:
    ctypes.CDLL(None).malloc_trim(0)
