"""Streams and device memory on the emulated GPUs, which do a stream's work only when it is waited for."""

import contextlib
import sys
import types

import numpy as np
import pytest
import torch

import warpweld

X = np.arange(12, dtype=np.float32).reshape(4, 3)
SCALE = np.array([1, 2, 3], np.float32)


@pytest.fixture(params=["cuda", "hip"])
def program(request, affine):
    return warpweld.compile(affine, target=request.param, emulate=True)


@pytest.fixture
def lookup(parse):
    model = parse("g (float[4,3] x, int64[1] at) => (y) { y = Gather(x, at) }")
    return warpweld.compile(model, target="cuda", emulate=True)


def test_outputs_stay_on_the_device_and_feed_the_next_run(program):
    first = program.run([program.to_device(X)], returns="device")
    assert list(first) == ["y", "total"]
    assert (first["y"].shape, first["y"].dtype) == ((4, 3), "float32")
    assert first["y"].__dlpack_device__() == ({"cuda": 2, "hip": 10}[program.target], 0)
    np.testing.assert_array_equal(program.run([first["y"]])["y"], X * SCALE * SCALE)
    with pytest.raises(TypeError, match="lies on a GPU"):
        np.asarray(first["y"])


@pytest.mark.parametrize("array", [X.T, X[:0], np.float32(3), X > 4])
def test_an_array_goes_to_the_device_and_back(lookup, array):
    back = lookup.to_device(array).numpy()
    assert (back.shape, back.dtype) == (array.shape, array.dtype)
    np.testing.assert_array_equal(back, array)


def test_enqueue_returns_before_the_run_ends(program):
    y = np.zeros_like(X)
    pending = program.enqueue([X], {"y": y}, stream=None)
    assert not y.any()
    assert pending.wait()["y"] is y
    np.testing.assert_array_equal(y, X * SCALE)


def test_runs_chain_on_a_stream_and_keep_their_arrays_alive(program):
    y = program.to_device(X)
    for _ in range(6):
        y = program.enqueue([y], stream=None).outputs["y"]
    np.testing.assert_array_equal(y.numpy(), X * SCALE**6)


def test_enqueue_writes_a_device_array_in_place(program):
    y = program.to_device(np.zeros_like(X))
    program.enqueue([X], [y], stream=None)
    np.testing.assert_array_equal(y.numpy(), X * SCALE)


def test_only_a_consumer_on_another_stream_waits_for_an_enqueued_run(lookup):
    pending = lookup.enqueue([X, [9]], stream=None)
    # Whoever waits gets the run's error.
    for same_stream in (None, 1, -1):
        pending.outputs["y"].__dlpack__(stream=same_stream)
    with pytest.raises(warpweld.InvalidInputError, match="out of range"):
        pending.outputs["y"].__dlpack__(stream=0x7000)
    with pytest.raises(warpweld.InvalidInputError, match="out of range"):
        pending.wait()
    np.testing.assert_array_equal(lookup.enqueue([X, [2]], stream=None).wait()["y"].numpy(), X[2:3])


def test_an_output_whose_size_depends_on_the_data_stays_on_the_device(parse):
    model = parse("g (float[4,3] x, bool[4] keep) => (y) { y = Compress<axis = 0>(x, keep) }")
    program = warpweld.compile(model, target="cuda", emulate=True)
    for keep in ([True, False, True, True], [False] * 4):
        np.testing.assert_array_equal(program.run([X, keep], returns="device")["y"].numpy(), X[keep])
        np.testing.assert_array_equal(program.enqueue([X, keep], stream=None).outputs["y"].numpy(), X[keep])


def test_device_arrays_lie_on_the_programs_gpu(affine):
    first, second = (warpweld.compile(affine, target="cuda", emulate=True, device=n) for n in (0, 1))
    y = second.run([X], returns="device")["y"]
    assert y.__dlpack_device__() == (2, 1)
    with pytest.raises(warpweld.InvalidInputError, match="lies on CUDA device 1"):
        first.run([y])


def test_outputs_are_allocated_by_cupy(program, monkeypatch):
    """CuPy needs a real GPU, so a stand-in has the two calls that are used."""
    made = []

    def empty(shape, dtype):
        made.append(program.to_device(np.zeros(shape, dtype)))
        return made[-1]

    cuda = types.SimpleNamespace(Device=lambda number: contextlib.nullcontext())
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(empty=empty, cuda=cuda))
    assert list(program.run([X], returns="cupy").values()) == made
    np.testing.assert_array_equal(made[0].numpy(), X * SCALE)


def test_outputs_are_allocated_by_pytorch(parse):
    model = parse("g (float[n] x) => (y, at) { y = Cast<to = 16>(x) at = NonZero(x) }")
    x = torch.tensor([0.0, 1.5, 3.0])
    outputs = warpweld.compile(model).run([x], returns="torch")
    assert torch.equal(outputs["y"], x.bfloat16())
    assert outputs["at"].tolist() == [[1, 2]]


def test_a_failure_to_allocate_reaches_the_caller(affine, monkeypatch):
    def empty(*_, **__):
        raise MemoryError("the pool is full")

    program = warpweld.compile(affine)
    monkeypatch.setattr(torch, "empty", empty)
    with pytest.raises(MemoryError, match="the pool is full"):
        program.run([X], returns="torch")
    np.testing.assert_array_equal(program.run([X])["y"], X * SCALE)


@pytest.mark.parametrize(
    "stream",
    [
        0x7000,
        types.SimpleNamespace(cuda_stream=0x7000),
        types.SimpleNamespace(ptr=0x7000),
        types.SimpleNamespace(__cuda_stream__=lambda: (0, 0x7000)),
    ],
)
def test_an_inputs_producer_is_told_of_the_stream(lookup, stream):
    class Producer:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, stream, **_):
            # The emulator has no such stream, so the call has to end here.
            raise BufferError(f"asked for {stream:#x}")

    for call in (lookup.enqueue, lookup.run):
        with pytest.raises(warpweld.InvalidInputError, match="asked for 0x7000"):
            call([Producer(), [0]], stream=stream)


def test_profile_lists_the_launches(affine, lookup):
    program = warpweld.compile(affine, [X])
    kernels = program.profile([X], runs=2)
    assert [kernel.name for kernel in kernels] == program.compilations[0].kernels
    assert all(kernel.seconds > 0 and kernel.bytes > 0 and kernel.nodes for kernel in kernels)
    with pytest.warns(warpweld.WarpweldWarning, match="emulator"):
        (kernel,) = lookup.profile([lookup.to_device(X), [0]])
    assert "threads" in kernel.resources


def test_a_bound_output_stays_on_the_device(affine):
    session = warpweld.InferenceSession(
        affine.SerializeToString(), providers=[("CUDAExecutionProvider", {"emulate": True})]
    )
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y", "cuda")
    binding.bind_output("total")
    session.run_with_iobinding(binding)
    y, total = binding.get_outputs()
    assert (y.device_name(), total.device_name()) == ("cuda", "cpu")
    binding.bind_ortvalue_input("x", y)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu()[0], X * SCALE * SCALE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda program: program.enqueue([X], stream=None), "only a program for cuda or hip"),
        (lambda program: program.run([X], stream=1), "only a program for cuda or hip"),
        (lambda program: program.run([X], returns="device"), "is for a program on a GPU"),
        (lambda program: program.run([X], returns="jax"), "returns is one of"),
        (lambda program: program.run([X], [X.copy()], returns="torch"), "either outputs or returns"),
        (lambda program: program.to_device(X), "only the cuda and hip targets"),
    ],
)
def test_a_program_for_the_cpu_refuses(affine, call, message):
    with pytest.raises(warpweld.InvalidInputError, match=message):
        call(warpweld.compile(affine))
