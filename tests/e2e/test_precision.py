"""How `precision = fast` chooses each stage's number format on the CPU."""

import re
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from harness import FAST_MEAN_M, FIXTURES, Daemon, as_expected, distances_m, stream
from trajd.data.model_file import read_model, write_model

STEPS = [8]
SMALL = ("max_sessions=1", "max_agents=32", "max_lanes=256")
FAST = ("precision=fast", *SMALL)


def variant(path, outliers=None):
    """The odd model with a gentler refine pass, which bears 8 bits.

    `outliers` names layers, in each of which one unit of the feed-forward block is made that many times as large and
    its outgoing weights as much smaller. That unit then sets its row's scale, which drowns the others."""
    hyper, tensors = read_model(FIXTURES / "odd.safetensors")
    for head in ("to_loc_refine_pos", "to_scale_refine_pos", "to_pi"):
        tensors[f"decoder.{head}.mlp.3.weight"] *= 0.05
    for layer, factor in (outliers or {}).items():
        tensors[f"{layer}.ff_mlp.0.weight"][0] *= factor
        tensors[f"{layer}.ff_mlp.0.bias"][0] = factor
        tensors[f"{layer}.ff_mlp.3.weight"][:, 0] /= factor
    write_model(path, hyper, tensors, "variant", "")
    return path


TOUCHY = {"decoder.m2m_refine_attn_layer": 200, "decoder.m2m_propose_attn_layer": 20_000}


def reports(daemon):
    return re.findall(r"precision = fast moves a trial forecast by .*", daemon.log())


def bits_of(daemon):
    if "fast multiplies in float32" in daemon.log():
        pytest.skip("this processor has no products of integers")
    return {part: int(bits) for part, bits in re.findall(r"(\w+) (\d+) bits", reports(daemon)[-1])}


def forecast_of(daemon, junction):
    return as_expected(stream(daemon, junction, STEPS)[STEPS[0]])


def mean_error_m(daemon, model, junction):
    with Daemon(model, *SMALL) as exact:
        return distances_m(forecast_of(daemon, junction), forecast_of(exact, junction)).mean()


def assert_same(first, second):
    assert first[0] == second[0]
    for name, tensor in first[1].items():
        np.testing.assert_array_equal(tensor, second[1][name])


def test_gentle_weights_get_8_bits(tmp_path, junction):
    model = variant(tmp_path / "gentle")
    with Daemon(model, *FAST) as daemon:
        assert 0 < mean_error_m(daemon, model, junction) <= FAST_MEAN_M
        bits = bits_of(daemon)
        assert bits["gru"] == bits["refine"] == 8 and bits["keys"] == 32
        assert bits["map"] == bits["encode"] == bits["edges"] == bits["propose"] > 8
        assert "widens" not in daemon.log() and "do not bear" not in daemon.log()


def test_touchy_stages_are_widened_and_no_others(tmp_path, junction):
    model = variant(tmp_path / "touchy", TOUCHY)
    with Daemon(model, *FAST) as daemon:
        bits = bits_of(daemon)
        assert (bits["propose"], bits["gru"], bits["refine"]) == (32, 8, bits["map"])
        assert "widens refine from 8 bits" in daemon.log()
        assert ("widens propose from 16 bits" in daemon.log()) == (bits["map"] == 16)
        assert mean_error_m(daemon, model, junction) <= FAST_MEAN_M


def test_a_reload_chooses_as_a_start_does_whatever_the_limits(tmp_path, junction):
    served, touchy = variant(tmp_path / "served"), variant(tmp_path / "touchy", TOUCHY)
    with (
        Daemon(served, *FAST, "threads=2") as daemon,
        Daemon(touchy, "precision=fast", "max_sessions=2", "max_lanes=300", "threads=1", "decode_chunk=1") as fresh,
    ):
        forecast_of(daemon, junction)
        touchy.replace(served)
        daemon.process.send_signal(signal.SIGHUP)
        while "reload" not in daemon.log().split("ready:")[-1]:
            assert daemon.process.poll() is None
            time.sleep(0.01)
        assert len(reports(daemon)) == 2 and reports(daemon)[1] == reports(fresh)[0]
        assert_same(forecast_of(daemon, junction), forecast_of(fresh, junction))


def test_weights_that_do_not_bear_narrow_keys_get_a_warning(tmp_path):
    hyper, tensors = read_model(FIXTURES / "standard.safetensors")
    tensors["decoder.to_loc_propose_pos.mlp.3.weight"] *= 30
    write_model(tmp_path / "wild", hyper, tensors, "wild", "")
    with Daemon(tmp_path / "wild", *FAST) as daemon:
        assert re.search("warning: these weights do not bear .* use precision = exact", daemon.log())


def resident_mb(daemon):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) / 1024


def test_narrow_weights_give_their_room_back_without_reloads(junction):
    """make bench has the figures."""
    resident = {}
    for precision in ("exact", "fast"):
        with Daemon("standard", f"precision={precision}", "reload=off", "max_sessions=1", "threads=2") as daemon:
            if precision == "fast" and bits_of(daemon)["propose"] == 32:
                pytest.skip("this processor has no products of 16 bits, so the weights stay float32")
            at_start = resident_mb(daemon)
            forecast_of(daemon, junction)
            resident[precision] = resident_mb(daemon)
            assert resident[precision] <= at_start + 1
    assert resident["fast"] < 0.85 * resident["exact"]
