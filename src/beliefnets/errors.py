"""The errors and warnings that a user can act on. Each message names the cause and the remedy."""

__all__ = [
    "BeliefnetsError",
    "BeliefnetsWarning",
    "NotOfferedError",
    "SaddlePointError",
    "describe_error",
    "is_out_of_memory",
    "printable",
    "warn",
]

import re
import warnings

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class BeliefnetsError(ValueError):
    """Bad input, bad settings, or a computation that has no answer. The command line prints it without a traceback.

    Examples:
        >>> import beliefnets
        >>> beliefnets.RBM(hidden=0).fit([[0, 1], [1, 0]])
        Traceback (most recent call last):
        beliefnets.errors.BeliefnetsError: hidden is 0. Give a number that is at least 1 and at most 65,536.
    """


class SaddlePointError(BeliefnetsError):
    """A saddle point does not exist, or was not found within the allowed steps."""


class NotOfferedError(BeliefnetsError, AttributeError):
    """A model was asked for something that its kind cannot give. ``hasattr`` is false for such a property."""


class BeliefnetsWarning(UserWarning):
    """The result stands, but there is something to know about it. A job records these in its ``result.json``.

    Examples:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=BeliefnetsWarning):  # stop at any doubt
        ...     warnings.warn("The estimate is unreliable.", BeliefnetsWarning)
        Traceback (most recent call last):
        beliefnets.errors.BeliefnetsWarning: The estimate is unreliable.
    """


def warn(message: str) -> None:
    """The warning belongs to the caller. Given to the caller's caller, it could be silenced as one of Lightning's."""
    warnings.warn(message, BeliefnetsWarning, stacklevel=2)


def printable(text: object) -> str:
    """With any character that would steer a terminal spelt out, since a message may quote a user's file."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(text))


def is_out_of_memory(error: BaseException) -> bool:
    """On the CPU, torch reports it with a plain RuntimeError."""
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and "DefaultCPUAllocator" in str(error))


def describe_error(error: BaseException) -> str:
    """The message for an error of ours, or for one from the system that a user can put right."""
    if is_out_of_memory(error):
        return "The machine ran out of memory. Use less data, a smaller model or fewer parallel jobs."
    if isinstance(error, OSError) and error.strerror:
        place = f" ({error.filename})" if error.filename else ""
        return f"{error.strerror}{place}. Check the path, its permissions and the free space."
    return str(error)
