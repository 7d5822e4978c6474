"""The random operators: their distributions, and what a seed decides."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import warpweld

COUNT = 100_000
# A sample of the right distribution is further from it than this once in a million.
KOLMOGOROV_BOUND = 2.7 / np.sqrt(COUNT)
FEED = {
    "x": np.zeros((100, 1000), np.float32),
    "logits": np.float32([[0, -np.inf, np.log(3), np.log(6), -np.inf]]),
}
SEEDED = FEED | {"warpweld_seed": np.array(7)}


@pytest.fixture
def noise(parse):
    return parse(f"""g (float[rows,1000] x, float[1,5] logits) => (uniform, normal, twin, half, coin, class)
        <float p = {{0.2}}> {{
            uniform = RandomUniform<shape=[100,1000], low=-1.0, high=3.0>()
            normal = RandomNormalLike<mean=1.0, scale=2.0>(x)
            twin = RandomNormalLike<mean=1.0, scale=2.0>(x)
            half = RandomUniformLike<dtype=10>(x)
            chance = Add(x, p)
            coin = Bernoulli(chance)
            class = Multinomial<sample_size={COUNT}>(logits) }}""")


def distance_from_uniform(x):
    return np.abs(np.sort(x.ravel()) - (np.arange(COUNT) + 0.5) / COUNT).max()


def test_the_distributions(noise):
    y = warpweld.compile(noise).run(SEEDED)
    assert distance_from_uniform((y["uniform"] + 1) / 4) < KOLMOGOROV_BOUND
    assert (
        distance_from_uniform(torch.special.ndtr(torch.from_numpy((y["normal"] - 1) / 2)).numpy())
        < KOLMOGOROV_BOUND
    )
    assert distance_from_uniform(y["half"]) < KOLMOGOROV_BOUND and y["half"].max() < 1
    assert abs(y["coin"].mean() - 0.2) < KOLMOGOROV_BOUND
    shares = np.bincount(y["class"].ravel(), minlength=5) / COUNT
    assert_allclose(shares, [0.1, 0, 0.3, 0.6, 0], atol=KOLMOGOROV_BOUND)
    assert shares[1] == shares[4] == 0
    normal = y["normal"].ravel()
    for other in (y["twin"].ravel(), np.roll(normal, 1), np.roll(normal, 1000)):
        assert abs(np.corrcoef(normal, other)[0, 1]) < 5 / np.sqrt(COUNT)


@pytest.mark.parametrize("target", ["cpu", "cuda", "hip"])
def test_a_seed_gives_the_same_values_on_every_target(noise, target):
    expected = warpweld.compile(noise, target="ref").run(SEEDED)
    for name, y in warpweld.compile(noise, target=target, emulate=target != "cpu").run(SEEDED).items():
        assert_allclose(
            y, expected[name], rtol=0, atol=2e-5 if name in {"normal", "twin"} else 0, err_msg=name
        )


def test_each_run_and_each_program_has_new_values_without_compiling_again(noise, tmp_path):
    program = warpweld.compile(noise, dims={"rows": 100}, prepared_only=True)
    program.save(tmp_path / "noise.ww")
    loaded = warpweld.load(tmp_path / "noise.ww")
    assert len({p.run(FEED)["uniform"].tobytes() for p in (program, program, loaded, loaded)}) == 4
    assert_array_equal(loaded.run(SEEDED)["normal"], program.run(SEEDED)["normal"])


def test_a_nodes_own_seed_gives_the_same_series_of_runs(parse):
    def series(seed):
        program = warpweld.compile(parse(f"g () => (y) {{ y = RandomUniform<shape=[4], seed={seed}>() }}"))
        return [program.run({})["y"].tobytes() for _ in range(2)]

    assert series(1.0) == series(1.0)
    assert len({*series(1.0), *series(2.0)}) == 4


def test_each_turn_of_a_loop_has_new_values_whether_or_not_it_is_unrolled(parse):
    def rows(turns):
        model = parse(f"""g () => (y) <int64 turns = {{{turns}}}> {{
            y = Loop(turns, "") <body = b (int64 i, bool go) => (bool again, float[2] row) {{
                again = Identity(go)  row = RandomUniform<shape=[2]>() }}> }}""")
        return warpweld.compile(model).run({"warpweld_seed": np.array(1)})["y"]

    assert np.unique(rows(50)).size == 100
    assert_array_equal(rows(3), rows(50)[:3])
