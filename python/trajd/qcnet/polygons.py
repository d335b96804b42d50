"""A map as the network sees it: polygons, their points, and the links between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trajd.arrays import Bools, Floats, Ints
from trajd.data.model_input import BuiltMap
from trajd.geometry import direction, length
from trajd.maps import Lane, Map
from trajd.names import LANE_MARKS, LANE_TYPES
from trajd.outlines import Outline, crosswalk_outline, lane_outline

# Rows of the embeddings.
_UNKNOWN_MARK, _CROSSWALK_MARK, _CENTRE_MARK = 14, 15, 16
_PEDESTRIAN = 3
_INTERSECTION = {True: 0, False: 1, None: 2}


@dataclass(frozen=True, eq=False)
class Polygons:
    """In the order that breaks ties: lanes by id, then crosswalks by id, forwards before backwards."""

    poses: Floats  # [polygons][x, y, heading]
    kinds: Ints  # [polygons][type, intersection]
    points: Floats  # [points][x, y, heading, length]
    point_kinds: Ints  # [points][polygon, mark, side], by polygon
    links: Ints  # [links][source, receiver, type]

    def __getitem__(self, kept: Bools) -> "Polygons":
        place = kept.cumsum() - 1
        points = kept[self.point_kinds[:, 0]]
        point_kinds, links = self.point_kinds[points], self.links[kept[self.links[:, :2]].all(axis=1)]
        point_kinds[:, 0], links[:, :2] = place[point_kinds[:, 0]], place[links[:, :2]]
        return Polygons(self.poses[kept], self.kinds[kept], self.points[points], point_kinds, links)

    @staticmethod
    def join(parts: Sequence["Polygons"]) -> "Polygons":
        firsts = np.cumsum([0] + [len(part.poses) for part in parts[:-1]])
        placed = list(zip(parts, firsts, strict=True))
        return Polygons(
            np.concatenate([part.poses for part in parts]),
            np.concatenate([part.kinds for part in parts]),
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.point_kinds + np.array([first, 0, 0]) for part, first in placed]),
            np.concatenate([part.links + np.array([first, first, 0]) for part, first in placed]),
        )

    @staticmethod
    def of_built(built: BuiltMap) -> "Polygons":
        """From a map that the daemon's own code has built."""
        line = np.repeat(np.arange(built.vertex_counts.size), built.vertex_counts.ravel())
        (first,) = np.nonzero(line[:-1] == line[1:])
        segments, line = built.vertices[first + 1] - built.vertices[first], line[first]
        points = np.column_stack([built.vertices[first], direction(segments), length(segments)])
        point_kinds = np.column_stack([line // 3, built.marks.ravel()[line], line % 3])
        poses = points[line.searchsorted(np.arange(2, built.vertex_counts.size, 3)), :3]
        return Polygons(poses, built.kinds, points, point_kinds, built.links)

    @staticmethod
    def of(lane_map: Map) -> "Polygons":
        lines: list[Floats] = []  # left, right and centre of each polygon
        marks: list[int] = []
        kinds = []
        lanes = []
        for lane in sorted(lane_map.lanes, key=lambda each: each.id):
            if outline := lane_outline(lane):
                lanes.append(lane)
                lines += outline
                marks += (_mark(lane.left_boundary, lane.left_mark), _mark(lane.right_boundary, lane.right_mark))
                marks.append(_CENTRE_MARK)
                kinds.append((max(LANE_TYPES.number(lane.type) - 1, 0), _INTERSECTION[lane.is_intersection]))
        for walk in sorted(lane_map.crosswalks, key=lambda each: each.id):
            if outline := crosswalk_outline(walk):
                lines += outline + Outline(outline.right[::-1], outline.left[::-1], outline.centre[::-1])
                marks += (_CROSSWALK_MARK, _CROSSWALK_MARK, _CENTRE_MARK) * 2
                kinds += [(_PEDESTRIAN, _INTERSECTION[None])] * 2

        starts = np.concatenate([np.zeros((0, 2)), *(line[:-1] for line in lines)])
        segments = np.concatenate([np.zeros((0, 2)), *(line[1:] for line in lines)]) - starts
        points = np.column_stack([starts, direction(segments), length(segments)])
        line = np.repeat(np.arange(len(lines)), np.array([len(each) - 1 for each in lines], dtype=np.int64))
        point_kinds = np.column_stack([line // 3, np.array(marks, dtype=np.int64)[line], line % 3])
        poses = points[line.searchsorted(np.arange(2, len(lines), 3)), :3]
        return Polygons(poses, np.array(kinds, dtype=np.int64).reshape(-1, 2), points, point_kinds, _links(lanes))


def _mark(boundary: Floats | None, mark: str) -> int:
    number = 0 if boundary is None or not len(boundary) else LANE_MARKS.number(mark)
    return int(number - 1) if number else _UNKNOWN_MARK


def _links(lanes: Sequence[Lane]) -> Ints:
    places: dict[int | None, int] = {lane.id: place for place, lane in enumerate(lanes)}
    types = {}
    for place, lane in enumerate(lanes):
        listed = (lane.predecessors, lane.successors, [lane.left_neighbor], [lane.right_neighbor])
        for link_type, ids in enumerate(listed, start=1):  # a later type replaces an earlier one
            types.update({(places[each], place): link_type for each in ids if each in places and each != lane.id})
    return np.array([(*pair, link_type) for pair, link_type in types.items()], dtype=np.int64).reshape(-1, 3)
