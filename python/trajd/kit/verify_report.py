"""The report of trajkit verify, as JSON and as text."""

import math
from typing import Any

from trajd.data.files import printable
from trajd.kit.agreement import Distance
from trajd.kit.verify import Verification

# By quantity: its unit in JSON and in text, and the factor between them.
_UNITS = {"position": ("_m", ", mm", 1e3), "scale": ("_m", ", mm", 1e3), "heading": ("_rad", ", mrad", 1e3)}
_NO_UNIT = ("", "", 1.0)


def report_json(result: Verification) -> dict[str, Any]:
    def numbers(distance: Distance) -> dict[str, float | None]:
        return {name: value if math.isfinite(value) else None for name, value in vars(distance).items()}

    info = result.info
    return {
        "format_version": 1,
        "passed": result.passed,
        "verdict": result.verdict,
        "reason": result.reason,
        "model": {"path": str(result.model), "hash": result.model_hash},
        "daemon": {
            "version": info.daemon_version,
            "model": {"name": info.model.name, "hash": info.model.hash},
            "backend": info.backend.name,
            "device": info.backend.device,
            "precision": info.backend.precision,
            "max_neighbours": info.limits.max_neighbours,
        },
        "scene": {"name": result.scene, "agents": len(result.ids), "polygons": result.polygons},
        "distances": {
            name + _UNITS.get(name, _NO_UNIT)[0]: {
                "daemon": numbers(each.daemon),
                "float32": numbers(each.float32),
                "allowed": numbers(each.allowed),
                "worst_agent": result.ids[each.worst_agent],
            }
            for name, each in result.agreements.items()
        },
        "notes": result.notes,
    }


def report_text(result: Verification) -> str:
    info, backend = result.info, result.info.backend
    lines = [
        f"model   {result.model}, SHA-256 {result.model_hash[:12]}",
        f"daemon  trajd {info.daemon_version} on {backend.name} ({backend.device}), precision = {backend.precision}, "
        f"max_neighbours = {info.limits.max_neighbours}",
    ]
    if result.agreements:
        lines += [
            f"scene   {result.scene}: {len(result.ids)} agents forecast, {result.polygons} polygons",
            "",
            f"{'from PyTorch in float64':24}{'the daemon':>20}{'PyTorch in float32':>20}{'allowed':>20}",
            " " * 24 + f"{'worst':>11}{'mean':>9}" * 3,
        ]
    for name, each in result.agreements.items():
        _, unit, factor = _UNITS.get(name, _NO_UNIT)
        distances = (each.daemon, each.float32, each.allowed)
        cells = "".join(f"{_figure(factor * one.worst):>11}{_figure(factor * one.mean):>9}" for one in distances)
        lines.append(f"{name.replace('_', ' ') + unit:24}{cells}{'' if each.holds else '  too far'}")
    lines += ["", *(f"note: {each}" for each in result.notes)]
    lines.append(f"{'ok' if result.passed else 'FAILED'}: {result.reason}")
    return "\n".join(map(printable, lines))


def _figure(value: float) -> str:
    return f"{value:.0f}" if 10 <= value < 1e6 else f"{value:.2g}"
