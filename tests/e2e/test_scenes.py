"""Real scenes through the socket, against the output of the authors' code. `make test-scenes` runs it."""

import numpy as np
import pytest

from harness import Daemon, as_expected, assert_exact, assert_fast, differences, distances_m, read_expected, stream
from trajd.data.argoverse import read_scenario

STOCK_MEAN_M, STOCK_WORST_M = 0.05e-3, 10e-3


@pytest.mark.parametrize("precision", ["exact", "fast"])
def test_every_scene(av2, precision):
    files = sorted(av2.glob("*/expected-standard.safetensors"))
    if not files:
        pytest.skip(f"no scene in {av2} has an expected-standard.safetensors")
    pairs, by_scene = [], []
    print(
        f"\nprecision = {precision}: the distance from the expected points, in mm\n{'scene':10}{'worst':>9}{'mean':>9}"
    )
    with Daemon("standard", f"precision={precision}") as daemon:
        for file in files:
            expected = read_expected(file)
            forecasts = stream(daemon, read_scenario(file.parent), expected)
            own = [(as_expected(forecasts[step]), expected[step]) for step in expected]
            pairs += own
            by_scene.append(np.concatenate([distances_m(*pair) for pair in own]))
            print(f"{file.parent.name[:8]:10}{by_scene[-1].max() * 1e3:9.3f}{by_scene[-1].mean() * 1e3:9.3f}")
    distances = np.concatenate(by_scene)
    print(f"{f'all {len(files)}':10}{distances.max() * 1e3:9.3f}{distances.mean() * 1e3:9.3f}")
    if precision == "fast":
        for each in by_scene:
            assert_fast(each)
    else:
        worst = [assert_exact(*pair) for pair in pairs]
        print("largest errors:", ", ".join(f"{name} {max(each[name] for each in worst):.1e}" for name in worst[0]))


def test_trained_weights_against_the_authors_unchanged_code(av2):
    files = sorted(av2.glob("*/stock-trained.safetensors"))
    if not files:
        pytest.skip(f"no scene in {av2} has a stock-trained.safetensors")
    apart = []
    with Daemon(av2 / "trained.safetensors") as daemon:
        for file in files:
            expected = read_expected(file)
            forecasts = stream(daemon, read_scenario(file.parent), expected)
            apart += [differences(as_expected(forecasts[step]), expected[step]) for step in expected]
    for name in ("offset", "scale"):
        distances = np.concatenate([np.linalg.norm(each[name], axis=-1).ravel() for each in apart])
        print(f"\n{name}: worst {distances.max() * 1e3:.3f} mm, mean {distances.mean() * 1e3:.4f} mm")
        assert distances.mean() <= STOCK_MEAN_M and distances.max() <= STOCK_WORST_M


def test_trained_weights_with_fast(av2):
    files = sorted(av2.glob("*/stock-trained.safetensors"))
    if not files:
        pytest.skip(f"no scene in {av2} has a stock-trained.safetensors")
    by_scene = []
    with Daemon(av2 / "trained.safetensors", "precision=fast") as daemon:
        for file in files:
            expected = read_expected(file)
            forecasts = stream(daemon, read_scenario(file.parent), expected)
            by_scene += [distances_m(as_expected(forecasts[step]), expected[step]) for step in expected]
    distances = np.concatenate(by_scene)
    print(f"\nprecision = fast: worst {distances.max() * 1e3:.1f} mm, mean {distances.mean() * 1e3:.2f} mm")
    for each in by_scene:
        assert_fast(each)
