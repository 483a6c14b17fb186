"""Classes of the user's own, which a config names by ``_target_``."""

__all__ = ["find_target"]

import inspect
import pkgutil
from collections.abc import Iterable
from typing import Any

from beliefnets.errors import BeliefnetsError
from beliefnets.settings.rules import unknown_key


def find_target(path: object, key: str, base: str, arguments: Iterable[str] | None = None) -> Any:
    """Import the class at ``path``, which the config gives as ``KEY._target_``.

    It must be a subclass of the class at ``base``, or a function. Given the names of its ``arguments``, it must take
    them all and need no others.
    """
    try:
        target = pkgutil.resolve_name(str(path))
    except Exception as error:
        raise BeliefnetsError(
            f"{key}._target_ is {path!r}, which cannot be imported ({error}). Give PACKAGE.CLASS, and install your "
            "own code or put its folder on PYTHONPATH."
        ) from None
    if not callable(target) or (isinstance(target, type) and not issubclass(target, pkgutil.resolve_name(base))):
        raise BeliefnetsError(f"{key}._target_ is {path}, which is not a {base}. Name a subclass of that.")
    if arguments is not None:
        given, signature = [name for name in arguments if not name.startswith("_")], inspect.signature(target)
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
            for name in (name for name in given if name not in signature.parameters):
                raise unknown_key(f"{key}.{name}", signature.parameters)
        try:
            signature.bind(**dict.fromkeys(given))
        except TypeError as error:
            raise BeliefnetsError(f"{path} is {error}. Add it under {key}.") from None
    return target
