"""trajkit import of CommonRoad XML, and finding the drives that some paths name."""

import math

import numpy as np
import pytest

from harness import JUNCTION
from importing import import_files, traffic, write_columns
from trajd import Map
from trajd import trajd_pb2 as pb
from trajd.data.drives import DriveOptions, read_drives
from trajd.data.files import InputError
from trajd.data.recording import input_kind_of
from trajd.data.sources import find_sources

BOX = "<rectangle><length>4</length><width>2</width></rectangle>"


def point(x, y):
    return f"<point><x>{x}</x><y>{y}</y></point>"


def lanelet(name, y=0, x=0, more="", marks=("", "")):
    left, right = (f"<lineMarking>{each}</lineMarking>" if each else "" for each in marks)
    return (
        f'<lanelet id="{name}"><leftBound>{point(x, y + 2)}{point(x + 30, y + 2)}{left}</leftBound>'
        f"<rightBound>{point(x, y - 2)}{point(x + 30, y - 2)}{right}</rightBound>{more}</lanelet>"
    )


def state(time, x=0, y=0, position=None, **values):
    """A pair of values is an interval."""

    def quantity(value):
        if isinstance(value, tuple):
            return "<intervalStart>{}</intervalStart><intervalEnd>{}</intervalEnd>".format(*value)
        return f"<exact>{value}</exact>"

    tags = "".join(f"<{tag}>{quantity(value)}</{tag}>" for tag, value in {"time": time, **values}.items())
    return f"<position>{position or point(x, y)}</position>{tags}"


def obstacle(name, *states, kind="car", tag="dynamicObstacle", shape=BOX, more=""):
    later = "".join(f"<state>{each}</state>" for each in states[1:])
    return (
        f'<{tag} id="{name}">{more}<type>{kind}</type><shape>{shape}</shape><initialState>{states[0]}</initialState>'
        f"{later and f'<trajectory>{later}</trajectory>'}</{tag}>"
    )


def car(name=7, steps=range(3), **options):
    return obstacle(name, *(state(step, step, 0, orientation=0, velocity=10) for step in steps), **options)


def scenario(*parts, step="0.1"):
    return f'<?xml version="1.0"?>\n<commonRoad timeStepSize="{step}">{"".join(parts)}</commonRoad>'


def imported(folder, *parts, **options):
    (folder / "scenario.xml").write_text(scenario(*parts, **options))
    return import_files(folder, folder / "scenario.xml")


def test_both_versions_give_the_same_recording_and_a_forecast(tmp_path, starter):
    new = imported(tmp_path, lanelet(1), car(), obstacle(8, state(0, 9, 4, orientation=1), tag="staticObstacle"))
    parked = obstacle(8, state(0, 9, 4, orientation=1), tag="obstacle", more="<role>static</role>")
    old = imported(tmp_path, lanelet(1), car(tag="obstacle", more="<role>dynamic</role>"), parked)
    assert old.requests == new.requests and new.said == "" and input_kind_of(new.requests[0].hello) == "live"
    assert new.track("7").tolist() == [[step / 10, step, 0, 0, 10, 0] for step in range(3)]
    assert new.track("8").tolist() == [[step / 10, 9, 4, 1, 0, 0] for step in range(3)]
    assert (new.frames[0].agents[0].length, new.frames[0].agents[0].width) == (4, 2)
    assert [(each.ids, each.warnings) for each in new.forecasts(starter)] == [(["7"], [])] * 3


NORTH = math.pi / 2
REGION = f"<rectangle><length>2</length><width>1</width><center>{point(5, 6)[7:-8]}</center></rectangle>"


@pytest.mark.parametrize(
    ("given", "shape", "expected"),
    [
        (state(0, 1, 2, orientation=NORTH, velocity=3), BOX, (1, 2, NORTH, 0, 3)),
        (state(0, orientation=NORTH, velocity=-3), BOX, (0, 0, NORTH, 0, -3)),
        (state(0, orientation=0, velocity=2, slipAngle=math.pi / 6), BOX, (0, 0, 0, 3**0.5, 1)),
        (state(0, orientation=NORTH, velocity=3, velocityY=1), BOX, (0, 0, NORTH, -1, 3)),
        (state(0, velocity=0, velocityY=4), BOX, (0, 0, NORTH, 0, 4)),
        (state(0, position=REGION, orientation=(-0.2, 0.2), velocity=(2, 4)), BOX, (5, 6, 0, 3, 0)),
        (state(0, orientation=NORTH, velocity=0), REGION, (-6, 5, NORTH, 0, 0)),
        (
            state(0, orientation=NORTH, velocity=0),
            BOX.replace("</width>", "</width><originXShift>-1.5</originXShift>"),
            (0, 1.5, NORTH, 0, 0),
        ),
    ],
)
def test_what_a_state_means(tmp_path, given, shape, expected):
    assert imported(tmp_path, obstacle(1, given, shape=shape)).track("1")[0, 1:] == pytest.approx(expected)


def test_an_absent_velocity_is_left_to_the_daemon(tmp_path):
    (sent,) = imported(tmp_path, obstacle(1, state(0, orientation=1))).frames[0].agents[0].states
    assert sent.HasField("heading") and not sent.HasField("velocity_x")


def test_types(tmp_path):
    moving = {"truck": "vehicle", "bus": "bus", "bicycle": "cyclist", "motorcycle": "motorcyclist", "new": "unknown"}
    standing = {"parkedVehicle": "vehicle", "constructionZone": "construction", "unknown": "static"}
    parts = [car(kind, kind=kind) for kind in (*moving, "pedestrian")]
    parts += [car(kind, [0], kind=kind, tag="staticObstacle") for kind in (*standing, "roadBoundary")]
    found = imported(tmp_path, *parts)
    assert found.types == moving | standing | {"pedestrian": "pedestrian"} and "1 obstacles have a type" in found.said


def test_other_time_steps_and_late_starts(tmp_path):
    found = imported(tmp_path, car(1, [5, 6]), car(2, [6, 7]), step="0.2")
    assert [(each.id, each.timestamp_ns, len(each.agents)) for each in found.frames] == [
        (0, 10**9, 1),
        (2, 12 * 10**8, 2),
        (4, 14 * 10**8, 1),
    ]
    assert "1 s apart" in imported(tmp_path, car(), step="1.0").said


def test_the_map(tmp_path):
    def kind(name):
        return f"<laneletType>{name}</laneletType>"

    two_way = "<userBidirectional>bicycle</userBidirectional>"
    parts = [
        lanelet(1, more='<successor ref="2"/><adjacentLeft ref="3" drivingDir="same"/>', marks=("dashed", "curb")),
        lanelet(2, x=30, more='<predecessor ref="1"/>'),
        lanelet(3, y=4, more=f'<adjacentRight ref="1" drivingDir="same"/>{kind("urban")}{kind("busLane")}'),
        lanelet(4, y=8, more=kind("bicycleLane") + two_way, marks=("solid", "")),
        lanelet(5, y=12, more=kind("crosswalk")),
        lanelet(6, y=16, more=kind("sidewalk")),
        '<intersection id="9"><incoming id="10"><incomingLanelet ref="1"/><successorsStraight ref="2"/></incoming>',
        "</intersection>",
    ]
    found = Map.from_proto(imported(tmp_path, *parts, car()).frames[0].map)
    lanes = {lane.id: lane for lane in found.lanes}
    assert {key: lane.type for key, lane in lanes.items()} == {
        1: "vehicle",
        2: "vehicle",
        3: "bus",
        4: "bike",
        -4: "bike",
    }
    assert (lanes[1].successors, lanes[2].predecessors) == ((2,), (1,))
    assert (lanes[1].left_neighbor, lanes[1].right_neighbor, lanes[3].right_neighbor) == (3, None, 1)
    assert (lanes[1].left_mark, lanes[1].right_mark, lanes[2].left_mark) == ("dashed_white", "none", "unknown")
    assert [key for key, lane in lanes.items() if lane.is_intersection] == [2] and lanes[1].is_intersection is False
    assert lanes[-4].right_boundary.tolist() == [[30, 10], [0, 10]] and lanes[-4].right_mark == "solid_white"
    assert [(each.id, each.edge1.tolist()) for each in found.crosswalks] == [(5, [[0, 14], [30, 14]])]
    assert not imported(tmp_path, lanelet(1), car()).frames[0].map.lanes[0].HasField("is_intersection")


def test_a_broken_part_is_named_and_spoils_only_itself(tmp_path):
    clean = imported(tmp_path, lanelet(1), car())
    broken = [lanelet(1, y=4), lanelet("x"), '<lanelet id="3"/>', lanelet(4).replace("<x>30", "<x>nan"), car()]
    broken += [obstacle(8, state(0, "1,5")), obstacle(9, state(0.5)), obstacle(10, state((1, 2)))]
    found = imported(tmp_path, lanelet(1), car(), *broken)
    assert found.requests == clean.requests
    names = [f"lanelet {each}" for each in (1, "x", 3, 4)] + [f"obstacle {each}" for each in (7, 8, 9, 10)]
    assert all(f"skipped {name}: " in found.said for name in names) and "'1,5' for <x>" in found.said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (scenario(car())[:-30], "cannot be read as XML"),
        ("", "cannot be read as XML"),
        ("<osm/>", "passed with --map"),
        (scenario(car(), step="0"), "timeStepSize '0'"),
        (scenario(lanelet(1)), "no obstacle"),
        (scenario(car()).replace("\n", '<!DOCTYPE a [<!ENTITY b "c">]>'), "DOCTYPE"),
    ],
    ids=range(6),
)
def test_refusals(tmp_path, text, cause):
    (tmp_path / "bad.xml").write_text(text)
    with pytest.raises(InputError, match=cause):
        import_files(tmp_path, tmp_path / "bad.xml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    text = scenario(lanelet(1), "<!-- Straße -->", car()).replace("><", ">\r\n  <").replace(">car<", "> car <")
    (tmp_path / "saved.XML").write_text(text.replace("<commonRoad", '<commonRoad xmlns="urn:a"'), encoding)
    assert import_files(tmp_path, tmp_path / "saved.XML").requests == imported(tmp_path, lanelet(1), car()).requests


def test_drives_are_found_by_their_content_and_in_folders(tmp_path):
    (tmp_path / "day").mkdir()
    recording = imported(tmp_path / "day", lanelet(1), car())
    write_columns(tmp_path / "tracks.csv", **traffic())
    lanes = write_columns(tmp_path / "lanes.csv", lane=5, x=[0, 50], y=0)
    for name, old in (("recorded", "out.rec"), ("second.rec.2", "out.rec"), ("written", "scenario.xml")):
        (tmp_path / name).write_bytes((tmp_path / "day" / old).read_bytes())
    paths = [tmp_path, tmp_path / "recorded", tmp_path / "written", tmp_path / "tracks.csv", JUNCTION]
    assert [(each.paths[0].name, each.kind) for each in find_sources(paths, lanes)] == [
        ("out.rec", "recording"),
        ("scenario.xml", "commonroad"),
        ("second.rec.2", "recording"),
        ("tracks.csv", "csv"),
        ("recorded", "recording"),
        ("written", "commonroad"),
        ("junction", "scenario"),
    ]
    assert [list(each.requests()) for each in read_drives([tmp_path / "day"])] == [recording.requests] * 2
    for drive in read_drives([tmp_path / "day"], DriveOptions(map=lanes, input="verbatim", ego="7")):
        hello, first, *_ = drive.requests()
        assert hello.hello.input == pb.INPUT_KIND_VERBATIM and first.frame.ego_id == "7"
        assert np.array_equal(Map.from_proto(first.frame.map).lanes[0].centerline, [[0, 0], [50, 0]])
