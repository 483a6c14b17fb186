"""What a model works out from its own tensors, kept between answers for as long as those stay the same."""

__all__ = ["memoised"]

from collections.abc import Callable, Sequence
from typing import TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

T = TypeVar("T")
_KEPT: WeakKeyDictionary[nn.Module, tuple[object, ...]] = WeakKeyDictionary()


def memoised(owner: nn.Module, sources: Sequence[Tensor], compute: Callable[[], T]) -> T:
    """One value for each module, which is in no copy or file of it. Nothing is kept while a graph may be wanted."""
    if torch.is_grad_enabled() or owner.training or any(source.is_inference() for source in sources):
        return compute()
    state = [(source.data_ptr(), source._version) for source in sources]
    if (kept := _KEPT.get(owner)) is None or kept[0] != state:
        # Holding the sources' memory keeps another tensor from getting the same address.
        _KEPT[owner] = kept = state, compute(), [source.detach() for source in sources]
    return kept[1]  # type: ignore[return-value]
