"""A stand-in for a CUDA device: it computes on the CPU, but keeps CUDA's rules on which tensors may meet.

It marks the storage of each tensor that would be on the GPU. It knows nothing of CUDA's kernels, and does not see into
backward passes.
"""

from contextlib import ExitStack, contextmanager
from unittest import mock

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "view_as", "expand_as"}
_WAITS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "nonzero", "unique", "equal"}


def _is_marked(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _mark(value):
    for tensor in tree_leaves(value):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().on_gpu = True
    return value


class _Generator(torch.Generator):
    device = GPU


class _Rules(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = self.operations = 0
        """How often the host would have waited for the GPU, and how often it would have given it work."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        marked = any(map(_is_marked, tensors))
        if name == "__get__" and marked:
            answers = {"device": GPU, "is_cpu": False, "is_cuda": True}
            field = getattr(function.__self__, "__name__", "")
            return answers[field] if field in answers else _mark(function(*args))
        if name in ("to", "cpu"):
            return self._move(args[0], *(args[1:] if name == "to" else ["cpu"]), **kwargs)
        if name == "_parse_to":
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            marked, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
            self.waits += marked and name in ("tensor", "as_tensor")
        elif marked:
            self._check(name, args, tensors)
        result = function(*args, **kwargs)
        self.operations += marked
        return _mark(result) if marked and name not in _MAY_MIX else result

    def _check(self, name, args, tensors):
        assert name not in ("numpy", "__array__"), "NumPy cannot read a tensor on the GPU"
        self.waits += name in _WAITS
        if name in ("__getitem__", "__setitem__"):
            # Indices may be on the CPU, and a slice may be assigned from the other device.
            indices = [leaf for leaf in tree_leaves(args[1]) if isinstance(leaf, Tensor)]
            self.waits += any(index.dtype == torch.bool for index in indices)
            if name == "__setitem__" and not indices:
                return
            tensors = [tensor for tensor in (args[0], *args[2:]) if isinstance(tensor, Tensor)]
        if name not in _MAY_MIX:
            assert all(_is_marked(tensor) or not tensor.dim() for tensor in tensors), f"{name} mixes CPU and GPU"

    def _move(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            on_gpu, dtype = _is_marked(args[0]), args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            on_gpu = _is_marked(tensor) if device is None else device.type == "cuda"
        crosses = on_gpu != _is_marked(tensor)
        self.waits += crosses
        moved = tensor.to(dtype or tensor.dtype, copy=copy or crosses)
        return _mark(moved) if on_gpu else moved


@contextmanager
def pretended_gpu():
    trainer = pl.Trainer
    replacements = {
        "pytorch_lightning.Trainer": lambda **options: trainer(**options | {"accelerator": "cpu", "devices": 1}),
        "pytorch_lightning.accelerators.CPUAccelerator.setup_device": lambda *_: None,
        "beliefnets.training.collectives.Generator": lambda device: _Generator(),
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(mock.patch(name, replacement))
        yield stack.enter_context(_Rules())
