"""The numbers and shapes of CommonRoad's XML. Each function raises ValueError for what it cannot use."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from trajd.arrays import Floats


class Box(NamedTuple):
    centre: Floats
    orientation: float
    size: tuple[float, float]  # length and width, m


def word(element: Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def number(element: Element, tag: str, default: float | None = None) -> float:
    text = element.findtext(tag)
    if text is None:
        if default is None:
            raise ValueError(f"a <{element.tag}> has no <{tag}>")
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"a <{element.tag}> has {text.strip()[:40]!r} for <{tag}>, which is not a finite number")
    return value


def quantity(state: Element, tag: str) -> float:
    """An exact value, or the middle of an interval. NaN if the state does not have it."""
    element = state.find(tag)
    if element is None:
        return math.nan
    if element.find("intervalStart") is None:
        return number(element, "exact")
    return (number(element, "intervalStart") + number(element, "intervalEnd")) / 2


def points(element: Element) -> Floats:
    return np.array([(number(each, "x"), number(each, "y")) for each in element.iterfind("point")]).reshape(-1, 2)


def box_of(shapes: Element) -> Box | None:
    """The box around the first shape below this element. That of an articulated truck is its tractor's."""
    for shape in shapes.iter():
        if shape.tag == "polygon" and len(corners := points(shape)):
            low, high = corners.min(axis=0), corners.max(axis=0)
            return Box((low + high) / 2, 0.0, (high[0] - low[0], high[1] - low[1]))
        if shape.tag == "circle":
            size = (2 * number(shape, "radius"),) * 2
        elif shape.tag in ("rectangle", "truckShape"):
            inside = "truckDims/" * (shape.tag == "truckShape")
            size = (number(shape, f"{inside}length"), number(shape, f"{inside}width"))
        else:
            continue
        x = number(shape, "center/x", 0) - number(shape, "originXShift", 0)
        return Box(np.array([x, number(shape, "center/y", 0)]), number(shape, "orientation", 0), size)
    return None
