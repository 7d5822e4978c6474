"""What the benchmark's processes hand each other."""

from __future__ import annotations

from dataclasses import dataclass, field

WARPWELD = "warpweld"
TITLES = {
    WARPWELD: "Warpweld",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "pytorch": "PyTorch",
    "opencv": "OpenCV",
    "torch.compile": "torch.compile",
}


@dataclass(frozen=True)
class Task:
    name: str
    family: str
    flops: int
    traffic_bytes: int
    ties: float


@dataclass
class Timing:
    """One engine on one workload. It has a time only if `failure` is empty."""

    median_ms: float = 0.0
    version: str = ""
    failure: str = ""  # "failed" or "wrong"
    detail: str = ""


@dataclass
class Cost:
    """What one engine takes to load one workload and run it."""

    load_ms: float = 0.0
    cached_load_ms: float = 0.0
    peak_memory_bytes: int = 0


@dataclass
class Row:
    task: Task
    floor_ms: float = 0.0
    engines: dict[str, Timing] = field(default_factory=dict)
    costs: dict[str, Cost] = field(default_factory=dict)

    @property
    def best_peer(self) -> str | None:
        peers = [name for name, result in self.engines.items() if name != WARPWELD and not result.failure]
        return min(peers, key=lambda name: self.engines[name].median_ms, default=None)

    @property
    def speedup(self) -> float | None:
        """Over the fastest peer whose output is right."""
        ours = self.engines[WARPWELD]
        if ours.failure or self.best_peer is None:
            return None
        return self.engines[self.best_peer].median_ms / ours.median_ms
