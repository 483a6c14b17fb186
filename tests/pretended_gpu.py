"""A stand-in for a GPU, CUDA's or Apple's: it computes on the CPU, but keeps the GPU's rules.

It marks the storage of each tensor that would be on the GPU, in the forward and the backward pass. It refuses:

- an operation that mixes the two devices;
- on CUDA, a collective on a CPU tensor, since NCCL has none;
- on CUDA, a kernel that raises under ``torch.use_deterministic_algorithms``;
- on CUDA, a convolution that cuDNN would do in TF32;
- on MPS, any float64.

It knows nothing of a GPU's rounding, memory or speed, or of the kernels that MPS lacks.
"""

import io
import pickle
from contextlib import ExitStack, contextmanager
from unittest import mock

import pytorch_lightning as pl
import torch
from torch import Tensor, distributed
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

GPU, MPS = torch.device("cuda", 0), torch.device("mps", 0)
_MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "__set__", "view_as", "expand_as"}
_WAITS = {"item", "tolist", "__bool__", "__float__", "__int__", "__index__", "nonzero", "unique", "equal"}
_COLLECTIVES = (
    *("all_reduce", "reduce", "broadcast", "all_gather", "all_gather_into_tensor", "gather", "scatter"),
    *("reduce_scatter", "all_to_all", "send", "recv", "_broadcast_coalesced"),
)
# From the docstring of torch.use_deterministic_algorithms. That also lists cumsum, which has had a deterministic kernel
# since torch 2.6, and nll_loss, of which only the kernel for three or more dimensions raises.
_NONDETERMINISTIC = {
    *("nll_loss2d_forward", "_ctc_loss_backward", "_embedding_bag_backward", "put", "histc", "index_reduce"),
    *("avg_pool3d_backward", "_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward"),
    *("adaptive_max_pool2d_backward", "fractional_max_pool2d_backward", "fractional_max_pool3d_backward"),
    *("max_unpool2d", "max_unpool3d", "grid_sampler_2d_backward", "grid_sampler_3d_backward"),
    *(f"reflection_pad{axes}d_backward" for axes in (1, 2, 3)),
    *(f"upsample_{mode}_backward" for mode in ("linear1d", "bilinear2d", "bicubic2d", "trilinear3d")),
    *(f"_upsample_{mode}_aa_backward" for mode in ("bilinear2d", "bicubic2d")),
}
_NONDETERMINISTIC_IF = {
    "bincount": lambda args: len(args) > 1 and args[1] is not None,
    "median": lambda args: len(args) > 1,
    "nanmedian": lambda args: len(args) > 1,
    "scatter_reduce": lambda args: args[4] == "prod",
}


def _tensors(*values):
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors(*value)
    return found


def _is_marked(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _mark(value, on_gpu=True):
    for tensor in _tensors(value):
        tensor.untyped_storage().on_gpu = on_gpu
    return value


class _Generator(torch.Generator):
    device = GPU


class _Transfer(torch.autograd.Function):
    """A copy to the other device, whose gradient comes back the same way."""

    @staticmethod
    def forward(tensor):
        with torch._C.DisableTorchFunction():
            return _mark(tensor.clone(), not _is_marked(tensor))

    @staticmethod
    def setup_context(*_):
        pass

    @staticmethod
    def backward(_, gradient):
        return _Transfer.apply(gradient)


class _Rules(TorchFunctionMode):
    """Sees the calls that Python makes."""

    def __init__(self, device):
        super().__init__()
        self.device, self.waits, self.operations = device, 0, 0
        """How often the host would have waited for the GPU, and how often it would have given it work."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        tensors = _tensors(*args, *kwargs.values())
        marked = any(map(_is_marked, tensors))
        if name == "__get__":
            field = getattr(function.__self__, "__name__", "")
            answers = {"device": self.device, "is_cpu": False, f"is_{self.device.type}": True}
            return answers[field] if marked and field in answers else function(*args)
        if name in ("to", "cpu"):
            return self._move(args[0], *(args[1:] if name == "to" else ["cpu"]), **kwargs)
        if name in ("_parse_to", "backward", "grad"):
            return function(*args, **kwargs)
        if (device := kwargs.get("device")) is not None:
            marked, kwargs["device"] = torch.device(device).type == self.device.type, "cpu"
            self.waits += marked and name in ("tensor", "as_tensor")
            if name == "as_tensor" and isinstance(args[0], Tensor):
                return self._move(args[0], device, kwargs.get("dtype"))
        elif marked:
            self._check(name, args, tensors)
        result = function(*args, **kwargs)
        self.operations += marked
        if name not in _MAY_MIX and (marked or device is not None):
            self.check_types(name, _mark(result, marked))
        return result

    def check_types(self, name, result):
        if self.device == MPS:
            wide = any(tensor.dtype == torch.float64 and _is_marked(tensor) for tensor in _tensors(result))
            assert not wide, f"{name} makes float64, which MPS lacks"

    def _check(self, name, args, tensors):
        assert name not in ("numpy", "__array__"), "NumPy cannot read a tensor on the GPU"
        self.waits += name in _WAITS
        if name in ("__getitem__", "__setitem__"):
            # Indices may be on the CPU, and a slice may be assigned from the other device.
            indices = _tensors(args[1])
            self.waits += any(index.dtype == torch.bool for index in indices)
            if name == "__setitem__" and not indices:
                return
            tensors = _tensors(args[0], *args[2:])
        if name not in _MAY_MIX:
            assert all(_is_marked(tensor) or not tensor.dim() for tensor in tensors), f"{name} mixes CPU and GPU"

    def _move(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], Tensor):
            on_gpu, dtype = _is_marked(args[0]), args[0].dtype
        else:
            device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
            on_gpu = _is_marked(tensor) if device is None else device.type == self.device.type
        crosses = on_gpu != _is_marked(tensor)
        self.waits += crosses
        moved = tensor.to(dtype or tensor.dtype, copy=copy)
        self.check_types("to", moved := _Transfer.apply(moved) if crosses else moved)
        return moved


class _Kernels(TorchDispatchMode):
    """Sees the kernels that those calls come to, and those of the backward pass."""

    def __init__(self, rules):
        super().__init__()
        self.rules = rules

    @classmethod
    def _should_skip_dynamo(cls):
        """Nothing is compiled here, so no kernel need pay for hiding from the compiler."""
        return False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():
            result, name = function(*args, **kwargs or {}), function.overloadpacket.__name__.rstrip("_")
            if name != "copy" and any(map(_is_marked, _tensors(*args))):
                self.rules.check_types(name, _mark(result))
                if self.rules.device == GPU:
                    self._check(name, args)
        return result

    def _check(self, name, args):
        raises = name in _NONDETERMINISTIC or (name in _NONDETERMINISTIC_IF and _NONDETERMINISTIC_IF[name](args))
        assert not raises, f"{name} has no deterministic CUDA kernel"
        if name.startswith("conv") and args[0].dtype == torch.float32:
            assert torch.backends.cudnn.conv.fp32_precision != "tf32", f"cuDNN would do {name} in TF32"


class _CpuPickler(pickle.Pickler):
    def persistent_id(self, value):
        if isinstance(value, Tensor):
            assert not _is_marked(value), "a pickled tensor would arrive on its sender's GPU"
            return "tensor"
        return None


def _as_nccl():
    def checked(name, collective):
        def call(*args, **kwargs):
            assert all(map(_is_marked, _tensors(*args, *kwargs.values()))), f"NCCL's {name} takes no CPU tensor"
            return collective(*args, **kwargs)

        return call

    def broadcast_objects(objects, *args, send=distributed.broadcast_object_list, **kwargs):
        _CpuPickler(io.BytesIO()).dump(objects)
        return send(objects, *args, **kwargs)

    collectives = {f"torch.distributed.{name}": checked(name, getattr(distributed, name)) for name in _COLLECTIVES}
    return collectives | {"torch.distributed.broadcast_object_list": broadcast_objects}


def _as_cuda():
    """Any Trainer gets the CPU's accelerator, and its strategy the GPU. A stock ``ddp`` needs a gloo group to exist."""
    trainer, ddp = pl.Trainer, "pytorch_lightning.strategies.DDPStrategy"

    def cpu_trainer(*, accelerator=None, devices=1, **options):
        return trainer(accelerator="cpu", devices=len(devices) if isinstance(devices, list) else devices, **options)

    return _as_nccl() | {
        "pytorch_lightning.Trainer": cpu_trainer,
        "beliefnets.inference.answering.device_count": lambda: 1,
        "pytorch_lightning.accelerators.CPUAccelerator.setup_device": lambda *_: None,
        "beliefnets.training.collectives.Generator": lambda device: _Generator(),
        f"{ddp}.root_device": GPU,
        f"{ddp}.setup_distributed": lambda strategy: strategy.set_world_ranks(),
        f"{ddp}.determine_ddp_device_ids": lambda _: None,
        f"{ddp}._register_ddp_hooks": lambda _: None,
    }


def _as_mac():
    """A plain Trainer then picks MPS by itself."""
    return {
        "lightning_fabric.accelerators.mps.MPSAccelerator.is_available": staticmethod(lambda: True),
        "lightning_fabric.accelerators.cuda.num_cuda_devices": lambda: 0,
    }


@contextmanager
def pretended_gpu(device=GPU):
    rules, run_backward = _Rules(device), torch.autograd._engine_run_backward

    def backward(*args, **kwargs):
        # torch leaves a mode while it handles a call, and our own backward functions are Python.
        with rules:
            return run_backward(*args, **kwargs)

    replacements = (_as_cuda() if device == GPU else _as_mac()) | {"torch.autograd._engine_run_backward": backward}
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(mock.patch(name, replacement))
        stack.enter_context(_Kernels(rules))
        yield stack.enter_context(rules)
