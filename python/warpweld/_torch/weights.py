"""Notices when weights that were compiled as constants have changed.

A tensor's version counter misses writes through `.data`. So each storage is also marked copy-on-write, with
no second owner: any write through PyTorch then clears the mark, and copies nothing. Memory that cannot be
marked, or that NumPy has a view of, is compared with a copy in every call.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import operator
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

# Unlike `data_ptr`, this leaves the mark in place.
_address = torch._C._data_address
_is_marked = torch._C._is_cow_tensor
_version = operator.attrgetter("_version")
# Marking a storage again hides a write from all the others that watch it, so they are told.
_watchers: weakref.WeakKeyDictionary[Any, weakref.WeakSet[Snapshot]] = weakref.WeakKeyDictionary()


def places_of(tensors: Sequence[torch.Tensor]) -> tuple[int, ...]:
    """Tells one set of weights from another of the same shapes and strides."""
    return (*map(_address, tensors), *map(torch.Tensor.storage_offset, tensors))


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().contiguous().reshape(-1).view(torch.uint8)


def _is_exposed(tensor: torch.Tensor) -> bool:
    """Whether a write could leave the mark as it is. A storage that NumPy has a view of cannot be resized."""
    return not (_is_marked(tensor) and tensor.untyped_storage().resizable())


def _digest(tensor: torch.Tensor) -> bytes:
    elements = _bits(tensor).cpu()
    # `numpy()` would forbid resizing the tensor from then on.
    return hashlib.sha256(np.from_dlpack(elements).data).digest()


class Snapshot:
    """The state of some tensors at one time. It does not keep them alive."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        self.places = places_of(tensors)
        self._digests = list(map(_digest, tensors))
        self._storages = [weakref.ref(tensor.untyped_storage()) for tensor in tensors]
        self._is_in_doubt = False
        self._watch(tensors)

    def _watch(self, tensors: Sequence[torch.Tensor]) -> None:
        for tensor in tensors:
            watchers = _watchers.setdefault(tensor.untyped_storage(), weakref.WeakSet())
            watchers.add(self)
            if _is_marked(tensor):
                continue
            # Memory that PyTorch does not own, such as NumPy's or a mapped file's, cannot be marked.
            with contextlib.suppress(RuntimeError):
                torch._lazy_clone(tensor.detach())
                for watcher in watchers:
                    watcher._is_in_doubt = True
        self._copies = {at: _bits(tensor).clone() for at, tensor in enumerate(tensors) if _is_exposed(tensor)}
        self._has_version = [not tensor.is_inference() for tensor in tensors]
        self._state = self._state_of(tensors)
        self._is_in_doubt = False

    def _state_of(self, tensors: Sequence[torch.Tensor]) -> list[Any]:
        counted = itertools.compress(tensors, self._has_version)
        return [*map(_is_marked, tensors), *map(_version, counted)]

    def is_alive(self) -> bool:
        return None not in map(operator.call, self._storages)

    def changed(self, tensors: Sequence[torch.Tensor]) -> list[int]:
        """The positions of the tensors that have other values now. They are at `places`, and it is alive."""
        if not self._is_in_doubt and self._state_of(tensors) == self._state:
            return [at for at, copy in self._copies.items() if not torch.equal(_bits(tensors[at]), copy)]
        changed = [at for at, tensor in enumerate(tensors) if _digest(tensor) != self._digests[at]]
        if not changed:
            self._watch(tensors)
        return changed
