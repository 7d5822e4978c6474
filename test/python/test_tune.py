"""`warpweld.tune`. Real times decide what it keeps, so these tests hold whatever it finds."""

import signal

import numpy as np
import pytest

import warpweld

pytestmark = pytest.mark.filterwarnings("ignore:the times vary widely")

X = np.arange(600, dtype=np.float32).reshape(200, 3)


@pytest.fixture(autouse=True)
def own_choices(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_programs_use_what_tuning_reports(affine):
    steps = []
    report = warpweld.tune(affine, [X], seconds=1000, progress=lambda *step: steps.append(step))
    assert report.finished
    assert [code.any_shape for code in report.code] == [False, True]
    assert steps[-1][1] == steps[-1][2] > 0
    for code, examples in zip(report.code, ([X], None), strict=True):
        program = warpweld.compile(affine, examples)
        tuned = [kernel for kernel in program.profile([X], runs=1) if kernel.schedule.startswith("(tuned)")]
        assert len(tuned) == code.tuned_kernels
        np.testing.assert_array_equal(program.run([X])["y"], X * [1, 2, 3])
    assert warpweld.forget_tuning(affine, [X]) == sum(code.tuned_kernels for code in report.code)


def test_ctrl_c_interrupts_tuning(affine, request):
    # A job in the background inherits an ignored SIGINT.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, usual))
    with pytest.raises(KeyboardInterrupt):
        warpweld.tune(affine, [X], seconds=1000, progress=lambda *_: signal.raise_signal(signal.SIGINT))


def test_an_emulated_gpu_is_not_tuned(affine):
    with pytest.raises(warpweld.InvalidInputError, match="emulated GPU"):
        warpweld.tune(affine, [X], target="hip", emulate=True)
