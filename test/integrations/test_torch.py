"""torch.compile's back end, and verify of a module. Expected values are those of eager PyTorch.

Nothing imports warpweld.torch, so PyTorch has to find the back end by the wheel's entry point.
"""

import copy
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import warpweld
from warpweld._torch import backend

pytestmark = pytest.mark.filterwarnings("error::warpweld.WarpweldWarning")


@pytest.fixture(autouse=True)
def compilations(monkeypatch):
    """A list that grows with each program that the back end makes."""
    torch.manual_seed(0)
    torch.compiler.reset()
    made, compile_model = [], warpweld._native.compile

    def record(*arguments):
        made.append(compile_model(*arguments))
        return made[-1]

    monkeypatch.setattr(backend._native, "compile", record)
    with torch.no_grad():
        yield made


def compiled(function, **settings):
    return torch.compile(function, backend="warpweld", **settings)


def network():
    net = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True))
    net[1].running_mean.normal_()
    return net.eval()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_network_runs_with_constant_weights_and_keeps_its_layout(layout, compilations):
    net, x = network(), torch.randn(2, 3, 12, 16).to(memory_format=layout)
    with torch.inference_mode():
        fast = compiled(net)
        first, second = fast(x.clone()), fast(-x)
    assert_close((first, second), (net(x), net(-x)), check_stride=True)
    (program,) = compilations
    assert len(program.inputs()) == 1


def test_dynamic_shapes_and_integers_compile_once(compilations):
    def warp(image, grid, shift):
        sampled = F.grid_sample(image, grid / image.shape[-1], align_corners=False)
        return F.interpolate(sampled, scale_factor=2, mode="bilinear").flatten(2) + shift, image.shape[2] * 2

    fast = compiled(warp, dynamic=True)
    for batch, height, width in [(5, 7, 9), (3, 20, 5), (4, 8, 33)]:
        arguments = torch.randn(batch, 6, height, width), torch.randn(batch, height, width, 2), height + 90
        assert_close(fast(*arguments), warp(*arguments))
    assert len(compilations) == 1


def test_what_only_the_exporter_assumes_about_sizes_is_checked():
    def pool(x):
        return F.adaptive_avg_pool1d(x, 4) + x.unfold(2, 2, 2).sum()

    fast = compiled(pool, dynamic=True)
    with warnings.catch_warnings(action="ignore"):
        for length in (8, 12, 13, 5):
            x = torch.randn(2, 3, length)
            assert_close(fast(x), pool(x))


def test_changed_weights_are_noticed_however_they_change(compilations):
    net, x = network(), torch.randn(1, 3, 8, 8)
    fast, other = compiled(net), compiled(lambda x: net(x) + 1)
    changes = [
        lambda: None,
        lambda: net[0].weight.data.mul_(2),
        lambda: net.load_state_dict(network().state_dict()),
        lambda: setattr(net[0].bias, "data", torch.randn(8)),
        lambda: net[1].running_mean.numpy().fill(0.5),
    ]
    for change in changes:
        change()
        assert_close((fast(x), other(x)), (net(x), net(x) + 1))
    # Reading the weights compiles nothing, and changing them again and again stops doing so.
    count = len(compilations)
    net[0].weight.detach().numpy()
    fast(x)
    assert len(compilations) == count
    for _ in range(10):
        net[0].weight.data.add_(0.1)
        assert_close(fast(x), net(x))
    assert len(compilations) <= count + 3


def test_weights_that_pytorch_cannot_watch_are_compared(tmp_path):
    net, x = network(), torch.randn(1, 3, 8, 8)
    view = net[0].bias.detach().numpy()
    torch.save(net[0].weight.detach(), tmp_path / "weight.pt")
    net[0].weight.data = torch.load(tmp_path / "weight.pt", mmap=True)
    fast = compiled(net)
    for change in (lambda: None, lambda: net[0].weight.data.add_(1), lambda: view.fill(2)):
        change()
        assert_close(fast(x), net(x))


def test_views_of_a_value_that_is_no_output_stay_views():
    def views(x):
        row = (x + 1)[:1]
        return row, row[0]

    with pytest.warns(Warning, match="several views"):
        row, same = compiled(views)(torch.randn(3, 4))
    row.zero_()
    assert not same.any()


def test_modules_of_one_class_keep_their_own_weights(compilations):
    nets, x = [network() for _ in range(5)], torch.randn(1, 3, 8, 8)
    for net in nets * 2:
        assert_close(compiled(net)(x), net(x))
    assert [len(program.inputs()) for program in compilations] == [1] * 5
    assert_close(compiled(copy.deepcopy(nets[0]))(x), nets[0](x))


def test_views_among_the_outputs_stay_views(compilations):
    def views(x):
        y = (x * 2).t()
        return y[1], y, x[2:], y.to(torch.bfloat16), x.sum() > 0

    x = torch.randn(9, 5)[1:]
    got = compiled(views)(x)
    assert_close(got, views(x), check_stride=True)
    got[1].zero_()
    assert not got[0].any() and got[2].data_ptr() == x[2:].data_ptr() and len(compilations) == 1


@pytest.fixture
def older_exporter(monkeypatch):
    """Writes antialiasing as earlier releases of onnxscript did."""
    export = torch.onnx.export

    def export_with_fault(*arguments, **settings):
        program = export(*arguments, **settings)
        for node in program.model.graph:
            node.attributes.pop("exclude_outside", None)
            node.attributes.pop("cubic_coeff_a", None)
        return program

    monkeypatch.setattr(torch.onnx, "export", export_with_fault)


def test_antialiased_borders_are_pytorchs(older_exporter):
    def shrink(x):
        return [F.interpolate(x, (5, 7), mode=mode, antialias=True) for mode in ("bilinear", "bicubic")]

    x = torch.rand(1, 3, 20, 30)
    assert_close(compiled(shrink)(x), shrink(x))


def test_options_choose_an_emulated_gpu(compilations):
    net, x = network(), torch.randn(1, 3, 8, 8)
    assert_close(compiled(net, options={"target": "hip", "emulate": True})(x), net(x))
    assert compilations[0].target().name == "hip"
    with pytest.raises(Exception, match="precision is one of"):
        compiled(torch.neg, options={"precision": "f8"})(x)


def in_pytorch(function, reason, *arguments):
    fast = compiled(function)
    with pytest.warns(warpweld.WarpweldWarning, match=f"(?s)runs in PyTorch: .*{reason}") as caught:
        results = [fast(*arguments) for _ in range(2)]
    assert [warning.category for warning in caught].count(warpweld.WarpweldWarning) == 1
    return results[1]


def test_gradients_come_from_pytorch():
    x = torch.randn(4, requires_grad=True)
    with torch.enable_grad():
        in_pytorch(lambda x: (x * x).sum(), "needs gradients", x).backward()
    assert_close(x.grad, 2 * x)


def test_what_cannot_be_compiled_runs_in_pytorch():
    x = torch.rand(6)
    assert_close(in_pytorch(lambda x: torch.special.zeta(x + 2, 1), "zeta", x), torch.special.zeta(x + 2, 1))
    assert in_pytorch(lambda x: x + torch.randn_like(x), "random numbers", x).shape == x.shape
    counter = torch.zeros(2)
    assert in_pytorch(lambda x: x.add_(1) * 3, "writes to", counter).tolist() == [6, 6]


def test_a_bad_index_raises_pytorchs_error_and_the_graph_stays_compiled():
    table = nn.Embedding(4, 2)
    fast = compiled(table)
    with pytest.raises(IndexError):
        fast(torch.tensor([1, 4]))
    assert_close(fast(torch.tensor([1, 3])), table(torch.tensor([1, 3])))


class Shrink(nn.Module):
    def __init__(self, antialias):
        super().__init__()
        self.antialias = antialias

    def forward(self, image, gain):
        return {"small": F.interpolate(image, (5, 7), mode="bilinear", antialias=self.antialias) * gain}


def test_verify_compares_with_the_module_and_so_catches_the_exporter(older_exporter):
    image, gain = torch.rand(1, 3, 20, 30), torch.rand(3, 1, 1)
    report = warpweld.verify(Shrink(antialias=False).eval(), {"gain": gain.numpy(), "image": image})
    assert report.passed and report.independent_checks == ("expected",)
    with pytest.warns(warpweld.WarpweldWarning, match="exclude_outside"):
        report = warpweld.verify(Shrink(antialias=True).eval(), [image, gain])
    assert not report.passed and report.kernels_right and "exclude_outside" in report.text
    with pytest.raises(ValueError, match="needs inputs"):
        warpweld.verify(network())
