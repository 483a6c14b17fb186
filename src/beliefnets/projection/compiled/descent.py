"""All the steps towards the unit range's saddle points, for LANES samples at a time, while they stay in the cache.

They are those of ``Objective.secant_steps``, with one Hessian on the way. Nothing here decides that a row is solved:
the solver tests the points that it is given, and goes on from those that fail.
"""

__all__ = ["approach", "room_needed"]

from beliefnets.projection.compiled.cholesky import decompose, substitute
from beliefnets.projection.compiled.functions import Lanes
from beliefnets.projection.compiled.hessians import hessian
from beliefnets.projection.compiled.jit import Matrix, kernel
from beliefnets.projection.compiled.lanes import LANES, choose, greatest, load, spread, store
from beliefnets.projection.compiled.ted import STRETCH, evaluate
from beliefnets.projection.descent import HALVINGS, MEMORY, SLACK

_VECTORS = 6 + 2 * MEMORY
_OPENING_STEPS, _FOLLOWING_STEPS = 12, 7
_MOST_LEAN = 0.9
_NEAR = 3.0
"""The largest decrement, by L-BFGS's own estimate, at which the Hessian is formed."""
_TRUSTED = 2.5
"""With a Hessian the estimate is good, and needs less of a margin."""


def room_needed(inputs: int, features: int) -> int:
    """The rows of ``room``."""
    return _VECTORS * features + 2 * MEMORY + STRETCH + inputs + features * (features + 1) // 2


@kernel
def approach(
    begin: int,
    end: int,
    room: Matrix,
    products: Matrix,
    basis: Matrix,
    columns: Matrix,
    goal: float,
    has_guess: bool,
    z: Matrix,
    points: Matrix,
    residuals: Matrix,
    values: Matrix,
    variance: Matrix,
) -> None:
    """For the samples from ``begin`` to ``end``, until every decrement seems to be below ``goal``.

    ``points``, (M, B), come as any guesses, and ``residuals`` as those at h = 0. Both are replaced. ``values``, (1, B),
    and ``variance``, (N, B), take f and K″.
    """
    size = len(z)
    h, residual, target = room[:size], room[size : 2 * size], room[2 * size : 3 * size]
    trial, image, direction = room[3 * size : 4 * size], room[4 * size : 5 * size], room[5 * size : 6 * size]
    moves, changes = room[6 * size : (6 + MEMORY) * size], room[(6 + MEMORY) * size : _VECTORS * size]
    own_variance, rest = room[_VECTORS * size :][: len(basis)], room[_VECTORS * size + len(basis) :]
    numbers, work, factor = rest[: 2 * MEMORY], rest[2 * MEMORY : 2 * MEMORY + STRETCH], rest[2 * MEMORY + STRETCH :]
    nothing = room[:0]

    for first in range(begin, end, LANES):
        for j in range(size):
            store(h, j, 0, spread(0.0))
            store(target, j, 0, load(z, j, first))
            store(residual, j, 0, load(residuals, j, first))
        # At h = 0 every variance is 1/12. At the mean ½ + d, it is on the way about (1 − 4d²)/12.
        lean = _dot(residual, 0, residual) * (4 / len(basis))
        scale = 12.0 / (1.0 - choose(lean, _MOST_LEAN, lean, _MOST_LEAN))
        for j in range(size):
            # A guess is tried like any other step.
            store(direction, j, 0, load(points, j, first) if has_guess else load(residual, j, 0) * scale)
        value, pairs, steps, is_near = spread(0.0), 0, 0, False

        while True:
            length = spread(1.0)
            for halvings in range(HALVINGS + 2):
                for j in range(size):
                    # A lane that has given up must not take a NaN from its direction.
                    store(trial, j, 0, load(h, j, 0) + choose(0.0, length, length * load(direction, j, 0), 0.0))
                lower = evaluate(basis, columns, trial, image, 0, own_variance, nothing, nothing, work)
                lower = lower - _dot(trial, 0, target)
                if greatest(choose(lower, value + SLACK, 0.0, length)) == 0:
                    break
                length = choose(lower, value + SLACK, length, length * (0.5 if halvings < HALVINGS else 0.0))

            value, slot = lower, pairs % MEMORY
            move, change = moves[slot * size : (slot + 1) * size], changes[slot * size : (slot + 1) * size]
            for j in range(size):
                left = load(target, j, 0) - load(image, j, 0)
                store(move, j, 0, load(trial, j, 0) - load(h, j, 0))
                store(change, j, 0, load(residual, j, 0) - left)
                store(h, j, 0, load(trial, j, 0))
                store(residual, j, 0, left)
            # f is convex, so a bend that is not positive is rounding, and the pair is left out.
            bend = _dot(move, 0, change)
            store(numbers, slot, 0, choose(0.0, bend, 1.0 / bend, 0.0))
            scale = choose(0.0, bend, bend / _dot(change, 0, change), scale)
            pairs, steps = pairs + 1, steps + 1

            _two_loops(direction, residual, moves, changes, numbers, pairs, scale, factor if is_near else nothing)
            worst = greatest(_dot(direction, 0, residual))
            if worst < (_TRUSTED * goal if is_near else goal) ** 2 or (is_near and steps == _FOLLOWING_STEPS):
                break
            if not is_near and (worst < _NEAR * _NEAR or steps == _OPENING_STEPS):
                hessian(columns, own_variance, 0, factor, products)
                decompose(size, factor)
                pairs, steps, is_near = 0, 0, True
                _two_loops(direction, residual, moves, changes, numbers, pairs, scale, factor)

        store(values, 0, first, value)
        for i in range(len(basis)):
            store(variance, i, first, load(own_variance, i, 0))
        for j in range(size):
            store(points, j, first, load(h, j, 0))
            store(residuals, j, first, load(residual, j, 0))


@kernel
def _two_loops(
    direction: Matrix,
    residual: Matrix,
    moves: Matrix,
    changes: Matrix,
    numbers: Matrix,
    pairs: int,
    scale: Lanes,
    factor: Matrix,
) -> None:
    """The L-BFGS direction. ``numbers`` has each pair's 1/s′y, and then room for its share.

    The first guess at the inverse Hessian is that of ``factor``, or if that has no rows, ``scale``.
    """
    size, oldest = len(direction), max(0, pairs - MEMORY)
    for j in range(size):
        store(direction, j, 0, load(residual, j, 0))
    for pair in range(pairs - 1, oldest - 1, -1):
        slot = pair % MEMORY
        share = _dot(moves, slot * size, direction) * load(numbers, slot, 0)
        store(numbers, MEMORY + slot, 0, share)
        for j in range(size):
            store(direction, j, 0, load(direction, j, 0) - share * load(changes, slot * size + j, 0))
    if len(factor):
        substitute(factor, direction, 0)
    else:
        for j in range(size):
            store(direction, j, 0, load(direction, j, 0) * scale)
    for pair in range(oldest, pairs):
        slot = pair % MEMORY
        share = load(numbers, MEMORY + slot, 0) - _dot(changes, slot * size, direction) * load(numbers, slot, 0)
        for j in range(size):
            store(direction, j, 0, load(direction, j, 0) + share * load(moves, slot * size + j, 0))


@kernel
def _dot(left: Matrix, top: int, right: Matrix) -> Lanes:
    """Of each lane of ``right`` with as many rows of ``left``, from ``top`` on."""
    total = spread(0.0)
    for j in range(len(right)):
        total = total + load(left, top + j, 0) * load(right, j, 0)
    return total
