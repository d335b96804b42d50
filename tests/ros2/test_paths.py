"""What trajd-ros2 publishes while the daemon is well."""

import math

import numpy as np
import pytest

import road
import ros
import traffic
import trajd
from harness import BUILD, run
from traffic import PATIENT, UNSTEADIED, answer, stamp_ns
from trajd import trajd_pb2 as pb
from trajd.data import autoware_types as autoware
from trajd.data.recording import read_recording


def test_every_message_gets_the_forecast_of_the_python_client(daemon, road_file):
    lanes = trajd.load_lanelet2(road_file)
    with ros.Node(daemon.address, "--map", road_file, *UNSTEADIED) as node, daemon.client() as client:
        node.wait_for_daemon()
        for step in range(30):
            found = answer(node, traffic.message(step))
            traffic.assert_is_forecast(found, client.predict(traffic.frame(step, None if step else lanes)))
        for path in found.objects[0].kinematics.predicted_paths:
            assert len(path.path) == 21 and ros.nanoseconds(path.time_step) == 500_000_000
        node.status("forecasts", objects_from_model="90", objects_from_motion="0", objects_from_last_forecast="0")
        node.status("map", ros.OK, lanes="6")
        assert client.info.model.notice and node.status("model", ros.WARN).message == client.info.model.notice


def test_paths_are_resampled_from_a_stamp_off_the_grid(daemon):
    flags = ("--horizon", "4", "--time-step", "0.25")
    with ros.Node(daemon.address, *flags, *UNSTEADIED) as node, daemon.client() as client:
        node.wait_for_daemon()
        for step in (0, 1.4, 1.6, 3.3):
            found, forecast = answer(node, traffic.message(step)), client.predict(traffic.frame(step))
            ahead_s = (step - round(step)) / 10
            for predicted in found.objects:
                assert ros.positions(predicted).shape == (6, 17, 2)
                assert traffic.modes_of(predicted, forecast, ahead_s + np.arange(1, 17) / 4) == list(range(6))
        node.status("map", ros.WARN, "No --map")


def test_a_burst_is_answered_in_order(daemon):
    with ros.Node(daemon.address, "--horizon", "1") as node:
        sent = [traffic.message(step) for step in range(40)]
        for each in sent:
            node.send(each)
        for each in sent:
            traffic.assert_answers(node.receive(), each)


def test_paths_go_on_along_the_lane_beyond_the_models_horizon(daemon, road_file):
    with ros.Node(daemon.address, "--map", road_file, "--horizon", "15", *PATIENT) as node:
        node.wait_for_daemon()
        for step in range(10):
            found = answer(node, ros.objects_message(stamp_ns(step), [ros.tracked(1, 15 + step, 0, 0, 10)]))
    points, yaws = ros.positions(found.objects[0])[0], ros.yaws(found.objects[0].kinematics.predicted_paths[0])
    assert points[12, 0] < road.BEND_X_M and points[-1, 1] > 10
    assert np.abs(road.left_of_first_lane(points[12:]) - points[12, 1]).max() < 0.1
    moves = np.diff(points, axis=0)
    assert np.abs(np.diff(np.linalg.norm(moves, axis=1))[11:]).max() < 0.6  # it neither stops nor leaps
    assert np.abs(yaws[13:] - np.arctan2(moves[12:, 1], moves[12:, 0])).max() < 0.15


def test_the_likeliest_path_is_steady_in_noise_and_still_follows_a_change(daemon, road_file):
    rng, cars, lanes = np.random.default_rng(1), 3, trajd.load_lanelet2(road_file)
    start = np.array([(15.0 * (i // 2), road.WIDTH_M * (i % 2)) for i in range(cars)])
    ids, ours, theirs, our_ends, their_ends = [ros.agent_id(i) for i in range(cars)], [], [], [], []
    with ros.Node(daemon.address, "--map", road_file, *PATIENT) as node, daemon.client() as client:
        node.wait_for_daemon()
        speeds = np.concatenate([np.full(30, 8.0), np.linspace(8, 0, 25), np.zeros(25)])
        for step, (speed, distance) in enumerate(zip(speeds, np.cumsum(speeds) / 10, strict=True)):
            noise = rng.normal(size=(cars, 3)) * (0.05, 0.05, 0.3) * (speed > 0)
            at, velocity = start + (distance, 0) + noise[:, :2], np.outer(speed + noise[:, 2], (1, 0))
            objects = [ros.tracked(i, *at[i], 0, velocity[i, 0]) for i in range(cars)]
            found = answer(node, ros.objects_message(stamp_ns(step), objects))
            states = trajd.States(ids, at, np.zeros(cars), velocity)
            forecast = client.predict(trajd.Frame(stamp_ns(step), states, map=None if step else lanes))
            others = [traffic.modes_of(each, forecast, np.arange(1, 13) / 2, first=1) for each in found.objects]
            leaders = [(set(range(6)) - set(ranks)).pop() for ranks in others]
            assert (forecast.probability[:, 0] <= 2.001 * forecast.probability[range(cars), leaders]).all()
            ours.append(forecast.mode_index[range(cars), leaders])
            theirs.append(forecast.mode_index[:, 0])
            our_ends.append([ros.positions(each)[0, -1] for each in found.objects] - at)
            their_ends.append(forecast.position[:, 0, -1] - at)
    our_changes, their_changes = (np.count_nonzero(np.diff(each, axis=0)) for each in (ours, theirs))
    our_jump, their_jump = (np.linalg.norm(np.diff(each, axis=0), axis=-1).max() for each in (our_ends, their_ends))
    assert 0 < our_changes < their_changes / 2 and our_jump <= 4.001 < their_jump / 2
    for each, leader in zip(found.objects, leaders, strict=True):  # they stand, and nothing is held back any more
        assert traffic.modes_of(each, forecast, np.arange(1, 13) / 2)[0] == leader


def test_odd_objects_are_all_published_and_spoil_no_other(daemon):
    good = ros.tracked(1, 0, 0, 0, 5)
    unclassified, unturned = ros.tracked(9, 0, 70, 0, 5), ros.tracked(10, 0, 80, 0, 5)
    unclassified.classification = []
    unturned.kinematics.pose_with_covariance.pose.orientation.w = 0.0
    odd = [
        ros.tracked(2, 0, 10, 0, 5, label="unknown"),
        ros.tracked(3, 0, 20, 0, 5, label=200),
        unclassified,
        unturned,
        ros.tracked(4, math.nan, 30, 0, 5),
        ros.tracked(5, 0, 40, math.nan, 5),
        ros.tracked(6, 0, 50, 0, math.inf),
        ros.tracked(7, 1e300, 50, 0, 1e300),
        ros.tracked(8, 0, 60, 0, 5),
        ros.tracked(8, 9, 60, 0, -5),
    ]
    with ros.Node(daemon.address, *PATIENT) as node:
        node.wait_for_daemon()
        found = answer(node, ros.objects_message(stamp_ns(0), [*odd, good]))
        assert [len(each.kinematics.predicted_paths) for each in found.objects] == [6, 6, 6, 6, 0, 1, 1, 1, 1, 1, 6]
        ends = [ros.positions(each)[0, -1] for each in found.objects[5:10]]
        np.testing.assert_allclose(ends, [(0, 40), (0, 50), (1e300, 50), (50, 60), (-41, 60)], atol=1e-9)
        answer(node, ros.objects_message(stamp_ns(1), []))
        warnings = node.status("warnings", ros.WARN, "repeated_id").values
        assert warnings["repeated_id"].startswith(ros.agent_id(8)) and "bad_value" in warnings
        node.status("forecasts", objects_from_model="5", objects_from_motion="5", objects_without_path="1")


def test_time_may_jump_back_as_a_looping_bags_does(daemon):
    with ros.Node(daemon.address, *PATIENT) as node:
        node.wait_for_daemon()
        laps = [[answer(node, traffic.message(step)) for step in range(10)] for _ in range(2)]
        for first, second in zip(*laps, strict=True):
            np.testing.assert_allclose(ros.positions(first.objects[0]), ros.positions(second.objects[0]), atol=1e-2)
        assert len(answer(node, traffic.message(7)).objects) == 3  # the daemon refuses this one
        node.wait_until(lambda: any("frame_out_of_order" in each["trajd: warnings"].values for each in node.reports))


def test_a_message_in_another_frame_is_refused_and_reported(daemon):
    with ros.Node(daemon.address) as node:
        node.send(traffic.message(0, "base_link\n\x1b"))
        node.status(
            "input", ros.ERROR, 'the frame is "base_link\\x0a\\x1b", and the map\'s is "map"', messages_refused="1"
        )
        answer(node, traffic.message(1))
        assert "base_link\\" in node.log() and "\x1b" not in node.log()


def test_the_recording_has_the_objects_and_the_ego_in_trajds_terms(daemon, road_file, tmp_path):
    north = math.pi / 2
    objects = [
        ros.tracked(1, 10, 0, north, 4, 1, label="truck", size=(9, 2.5)),
        ros.tracked(2, 20, 0, north, -4, label="bicycle", orientation=autoware.SIGN_UNKNOWN),
        ros.tracked(3, 30, 0, north, -4, label="motorcycle"),
        ros.tracked(4, 40, 0, north, 1, label="pedestrian", orientation=autoware.UNAVAILABLE),
    ]
    flags = ("--map", road_file, "--record", tmp_path / "drive.rec", "--ego-offset", "2")
    with ros.Node(daemon.address, *flags, *PATIENT) as node:
        node.wait_for_daemon()

        def send_odometry():  # it is best-effort, so it goes until the last one is seen to have come
            node.send(ros.odometry_message(stamp_ns(-0.1), 0, 0, north, 10))
            node.send(ros.odometry_message(stamp_ns(1), 0, 9, north, 10))
            node.send(ros.odometry_message(stamp_ns(0), 5, 5, north, 10, frame="odom"))
            return any("Odometry is refused" in each["trajd: input"].message for each in node.reports)

        node.wait_until(send_odometry)
        found = answer(node, ros.objects_message(stamp_ns(0), objects))
    assert ros.positions(found.objects[1])[0, 2, 1] < -2
    assert abs(ros.yaws(found.objects[1].kinematics.predicted_paths[0])[1] - north) < 0.5  # the box does not spin

    frames = [request.frame for request in read_recording(tmp_path / "drive.rec")[1:]]
    assert len(frames[0].map.lanes) == 6 and frames[-1].ego_id == "ego"
    agents = frames[-1].agents
    assert [each.id for each in agents] == [*map(ros.agent_id, range(1, 5)), "ego"]
    kinds = ("VEHICLE", "CYCLIST", "MOTORCYCLIST", "PEDESTRIAN", "VEHICLE")
    assert [pb.AgentType.Name(each.type) for each in agents] == [f"AGENT_TYPE_{kind}" for kind in kinds]
    assert agents[4].priority == pb.PRIORITY_CONTEXT_ONLY and (agents[0].length, agents[0].width) == (9, 2.5)
    states = [each.states[0] for each in agents]
    assert [each.HasField("heading") for each in states] == [True, True, True, False, True]
    assert [(each.x, each.y, each.heading, each.velocity_x, each.velocity_y) for each in states] == [
        pytest.approx(each, abs=1e-6)
        for each in (
            (10, 0, north, -1, 4),
            (20, 0, -north, 0, -4),
            (30, 0, north, 0, -4),
            (40, 0, 0, 0, 1),
            (0, 2.1, north, 0, 10),
        )
    ]
    run(BUILD / "bin/trajctl", "replay", tmp_path / "drive.rec", "--connect", daemon.address)


def test_a_vehicle_takes_the_straightest_branch_and_others_ignore_the_lanes(tmp_path):
    objects = [
        ros.tracked(1, 50, 0.5, 0, 15),
        ros.tracked(2, 50, 0, 0, 15, label="unknown"),
        ros.tracked(3, 50, -5, 0, 15),  # beside the road
        ros.tracked(4, 140, 2, math.pi, 15),  # against the lanes
    ]
    with ros.Node(ros.NOWHERE, "--map", road.write_map(tmp_path / "fork.osm", has_fork=True)) as node:
        found = answer(node, ros.objects_message(stamp_ns(0), objects))
    ends = [ros.positions(each)[0, -1] for each in found.objects]
    np.testing.assert_allclose(ends, [(199.85, 5.49), (200, 0), (200, -5), (-10, 2)], atol=0.02)
