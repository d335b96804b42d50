"""Samples, their truth, and the ways of batching them, none of which may change a forecast or a gradient."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from train_memory import write_traffic
from trajd import trajd_pb2 as pb
from trajd.data.drives import DriveOptions
from trajd.data.files import InputError
from trajd.data.recording import read_recording
from trajd.kit.formula import ODD
from trajd.qcnet.graph import build_graph
from trajd.qcnet.network import Modes
from trajd.training import reach
from trajd.training.batches import Targets, make_batch
from trajd.training.batching import Batching
from trajd.training.costs import Costs
from trajd.training.dataset import Dataset
from trajd.training.holdout import hold_out
from trajd.training.loss import agent_losses, final_errors
from trajd.training.reading import read_data
from trajd.training.samples import Sampler
from trajd.training.weights import new_network

pytestmark = pytest.mark.torch
COSTS = Costs(ODD, ODD.num_future_steps)
CPU = torch.device("cpu")


@pytest.fixture
def network():
    torch.manual_seed(0)
    return new_network(ODD, forgetful_gru=False)


@pytest.fixture
def read(tmp_path):
    with (tmp_path / "scratch").open("w+b") as scratch:

        def read(paths, every_s, held_out=()):
            dataset = Dataset(ODD, COSTS, scratch)
            read_data(dataset, paths, held_out, DriveOptions(), every_s, lambda: None)
            return dataset

        yield read


def test_the_truth_is_where_each_agent_went_for_as_long_as_that_is_known():
    """All go north at 2 m/s. One stays, one leaves, one jumps, one has a gap, one leaves at once, one is context."""
    requests = [pb.Request(hello=pb.Hello())]
    for step in range(40):
        frame = pb.Frame(timestamp_ns=step * 10**8)
        there = {"stays": True, "leaves": step <= 12, "jumps": True, "gap": not 5 < step < 9, "brief": step < 3}
        for name in [*filter(there.get, there), "context"]:
            agent = frame.agents.add(id=name, priority=pb.PRIORITY_CONTEXT_ONLY if name == "context" else None)
            x = 100.0 * (name == "jumps" and step > 20)
            agent.states.add(x=x, y=0.2 * step, heading=np.pi / 2, velocity_x=0, velocity_y=2)
        requests.append(pb.Request(frame=frame))
    first, cut_short, after_reset, _ = Sampler(ODD, 3).samples([*requests, pb.Request(reset=pb.Reset()), *requests[1:]])

    for sample in (first, after_reset):
        counts = {
            sample.tracks.ids[row]: known.sum() for row, known in zip(sample.decoded, sample.truth.known, strict=True)
        }
        assert counts == {"stays": 30, "leaves": 12, "jumps": 20, "gap": 30}
        ahead = np.column_stack([0.2 * np.arange(1, 31), np.zeros(30)])
        np.testing.assert_allclose(sample.truth.position, ahead * sample.truth.known[..., None], atol=1e-6)
        assert sample.top_speed_mps(0.1) == pytest.approx(2)
    assert cut_short.truth.known.sum(axis=1).tolist() == [9, 9, 9]


def test_unknown_truth_counts_for_nothing():
    points = torch.zeros(1, 2, 4, 2)
    points[0, 1, :, 1] = 3
    modes = Modes(points, points, torch.ones_like(points), torch.tensor([[0.0, 1.0]]), None, None)
    known = torch.tensor([[True, True, False, False]])
    targets = Targets(torch.tensor([[[1.0, 0], [4, 0], [0, 0], [0, 0]]]), torch.zeros(1, 4), known)
    other = replace(targets, position=targets.position + 50 * ~known[..., None])
    assert final_errors(modes, other).tolist() == [[5, 4]]
    assert agent_losses(modes, targets, 0.1, 0.1) == agent_losses(modes, other, 0.1, 0.1)


def test_a_crowd_in_parts_has_the_forecasts_of_the_whole(tmp_path, network, monkeypatch):
    hyper = replace(ODD, a2m_radius=9, a2a_radius=6, pl2m_radius=15, pl2a_radius=10, pl2pl_radius=21)
    *_, sample = Sampler(hyper, 2).samples(read_recording(write_traffic(tmp_path / "crowd.rec", 24, 3)))
    monkeypatch.setattr(reach, "MOST_DECODED", 6)
    with torch.no_grad():
        whole = network(build_graph(hyper, sample.polygons, sample.tracks, sample.decoded)).position
        parts = list(reach.parts_of(sample))
        assert sorted(np.concatenate([part.decoded for part in parts])) == list(range(24)) and len(parts) == 4
        for part in parts:
            reached, needed = reach.within_reach(hyper, part)
            assert len(reached.tracks.ids) < 24 and not needed.all()
            found = network(build_graph(hyper, sample.polygons[needed], reached.tracks, reached.decoded)).position
            torch.testing.assert_close(found, whole[part.decoded], atol=1e-4, rtol=0)


def test_gradients_do_not_depend_on_the_memory(tmp_path, network, read):
    dataset = read([write_traffic(tmp_path / f"{agents}.rec", agents, 3) for agents in (1, 4, 5)], 2)
    samples, each = np.arange(6), COSTS.each(dataset.sizes)

    def gradients(batch_bytes):
        calls = []

        def backward(modes, targets):
            calls.append(len(targets.known))
            agent_losses(modes, targets, 0.1, 0.1).sum().backward()

        network.zero_grad()
        Batching(network, dataset, COSTS, 100, batch_bytes).run(samples, backward)
        assert sum(calls) == 20
        return len(calls), {name: each.grad for name, each in network.named_parameters() if each.grad is not None}

    (one, whole), (few, packed), (many, in_pieces) = map(gradients, (1 << 40, each.max(), each.max() // 4))
    assert one == 1 < few <= 6 < many and "decoder.to_loc_propose_head.mlp.3.weight" in whole
    for found in (packed, in_pieces):
        assert found.keys() == whole.keys()
        for name, gradient in whole.items():
            assert (found[name] - gradient).norm() <= 1e-3 * gradient.norm() + 1e-4, name


def test_the_costs_cover_what_the_backward_pass_keeps(tmp_path, network, read):
    dataset = read([write_traffic(tmp_path / f"{agents}.rec", agents, 3) for agents in (2, 12)], 2)
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    graph, _ = make_batch([dataset.load(each) for each in range(4)], CPU)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        network(graph)
    weights = {each.data_ptr() for each in network.parameters()}
    assert 0.6 < sum(size for at, size in kept.items() if at not in weights) / COSTS.whole(dataset.sizes) < 1


def test_a_stretch_that_is_held_out_shares_no_state_with_the_rest(tmp_path, read):
    dataset = read([write_traffic(tmp_path / "long.rec", 1, 30)], 0.5)
    holdout, stamps_s = hold_out(dataset), dataset.index["stamp_ns"] / 1e9
    last_trained_s = stamps_s[holdout.training].max() + 0.1 * ODD.num_future_steps + 0.75
    first_validated_s = stamps_s[holdout.validation].min() - 0.1 * ODD.window_steps - 0.75
    assert last_trained_s < first_validated_s < last_trained_s + 1.5
    with pytest.raises(InputError, match=r"short\.rec is too short to hold a part out"):
        hold_out(read([write_traffic(tmp_path / "short.rec", 1, 7)], 0.5))


def test_whole_drives_are_held_out_and_bad_ones_left_out(tmp_path, read, capsys):
    drives = [write_traffic(tmp_path / f"{seed}.rec", 1, 2, seed) for seed in range(6)]
    (tmp_path / "copy.rec").write_bytes(drives[0].read_bytes())
    (tmp_path / "text.rec").write_text("no recording")
    write_traffic(tmp_path / "brief.rec", 1, 0.3)
    dataset = read([tmp_path], 1)
    holdout, drive = hold_out(dataset), dataset.index["drive"]
    assert holdout.method == "1 of 6 drives" and not set(drive[holdout.training]) & set(drive[holdout.validation])
    said = capsys.readouterr().err
    assert all(each in said for each in ("repeats another drive", "not a recording", "no agent of brief.rec"))

    dataset = read(drives[:3], 1, held_out=[tmp_path / "copy.rec"])
    trained = {dataset.drives[each].name for each in dataset.index["drive"][hold_out(dataset).training]}
    assert trained == {"1.rec", "2.rec"}
