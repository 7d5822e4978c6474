"""`warpweld tune`. Real times decide what it keeps, so these tests hold whatever it finds."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

SOFTMAX = "g (float[{},40] x) => (y) {{ y = Softmax(x) }}"


@pytest.fixture
def choices(cli, tmp_path_factory):
    cli.environment["XDG_CACHE_HOME"] = str(cache := tmp_path_factory.mktemp("tuning"))
    return cache / "warpweld/tuning.tsv"


def test_what_tune_reports_is_what_compile_uses(cli, choices):
    model = cli.model(SOFTMAX.format("rows"))
    report = cli.json("tune", model, "--dim", "rows=24", "--seconds", "100")
    assert (report["ending"], report["file"]) == ("finished", str(choices))
    assert all("busy machine" in warning for warning in report["warnings"])
    assert [code["any_shape"] for code in report["code"]] == [False, True]
    assert all(code["timed_candidates"] == code["candidates"] > 0 for code in report["code"])
    kept = ["(tuned) " + kernel["schedule"] for kernel in report["code"][0]["kernels"]]
    launches = cli.json("compile", model, "--dim", "rows=24")["launches"]
    assert [launch["schedule"] for launch in launches if "(tuned)" in launch["schedule"]] == kept

    count = sum(len(code["kernels"]) for code in report["code"])
    assert cli.json("tune", model, "--dim", "rows=24", "--forget") == {"forgotten": count}
    assert choices.read_text() == ""


def test_the_time_budget_ends_tuning(cli, choices):
    result = cli("tune", cli.model(SOFTMAX.format(24)), "--seconds", "1e-9")
    assert "the time ran out" in result.stderr


def test_ctrl_c_prints_the_report_and_dies_of_the_signal(cli, choices):
    np.save("x.npy", np.ones((2000, 2000), np.float32))
    model = cli.model("g (float[2000,2000] x) => (y) { y = MatMul(x, x) }")
    terminal, device = pty.openpty()
    with subprocess.Popen(
        [cli.program, "tune", model, "-i", "x.npy", "--seconds", "1000"],
        env=cli.environment,
        stdout=subprocess.PIPE,
        stderr=device,
        text=True,
        # A job in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(device)
        shown = b""
        while b"] 0/" not in shown:
            shown += os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
        assert "code for these shapes" in process.communicate(timeout=100)[0]
    os.close(terminal)
    assert process.returncode == -signal.SIGINT


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--dim", "rows=2", "--target", "cuda", "--emulate"], "an emulated GPU cannot be tuned"),
        (["--dim", "rows=2", "--target", "ref"], "the reference has no schedules"),
        (["--dim", "rows=2", "--no-cache"], "kept in the cache"),
        (["--dim", "rows=2", "--seconds", "0"], "needs some time"),
        ([], "needs the sizes"),
    ],
)
def test_tune_refuses(cli, choices, words, message):
    assert message in cli.refuses("tune", cli.model(SOFTMAX.format("rows")), *words)


def test_tune_refuses_at_once_if_it_could_keep_nothing(cli):
    Path("file").touch()
    cli.environment["XDG_CACHE_HOME"] = str(Path("file").absolute())
    assert "tuning.tsv: cannot be written" in cli.refuses("tune", cli.model(SOFTMAX.format(24)))
