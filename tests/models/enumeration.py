"""An RBM's joint distribution from its energy alone: sums over discrete units, and quadrature over continuous ones."""

import itertools
import math

import numpy as np
import pytest
import torch

from beliefnets.models.boltzmann.dbn import DBN
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.stack import DirectedLayer
from beliefnets.models.boltzmann.unit_groups import UnitGroup

SIDES = {
    "bernoulli": [("bernoulli", 3)],
    "softmax": [("softmax", 2, 3)],
    "ted": [("ted", 2)],
    "gaussian": [("gaussian", 2)],
    "table": [("gaussian", 1), ("softmax", 1, 3), ("bernoulli", 1)],
}
UNBOUNDED = {"gaussian", "table"}
PAIRS = [(v, h) for v in SIDES for h in list(SIDES)[:4] if not {v, h} <= UNBOUNDED]
each_pair = pytest.mark.parametrize(("visible", "hidden"), PAIRS)


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def randomise(module, scale=0.7, seed=0):
    generator = seeded(seed)
    for parameter in module.double().parameters():
        parameter.detach().copy_(scale * torch.randn(parameter.shape, generator=generator))
    return module


def random_rbm(visible, hidden, scale=0.7):
    """Each side is a key of SIDES, or a list like its values."""
    sides = ([UnitGroup(*g) for g in (SIDES[side] if isinstance(side, str) else side)] for side in (visible, hidden))
    return randomise(RBM(*sides), scale)


def nodes(side):
    """Points (K, size) and log-weights (K,), with which a sum is an integral under the base measure."""
    units = []
    for group in side.groups:
        if group.unit.name == "ted":
            points, weights = np.polynomial.legendre.leggauss(12)
            points, weights = (points[:, None] + 1) / 2, weights / 2
        elif group.unit.name == "gaussian":
            points, weights = np.polynomial.hermite_e.hermegauss(40)
            points, weights = points[:, None], weights / math.sqrt(2 * math.pi)
        else:
            points = np.eye(group.states) if group.unit.name == "softmax" else np.array([[0.0], [1.0]])
            weights = np.ones(len(points))
        units += [list(zip(points, np.log(weights), strict=True))] * group.count
    states = [tuple(zip(*state, strict=True)) for state in itertools.product(*units)]
    return torch.tensor(np.array([np.concatenate(p) for p, _ in states])), torch.tensor([sum(w) for _, w in states])


class Joint:
    def __init__(self, rbm):
        (self.v, self.v_weights), (self.h, h_weights) = nodes(rbm.visible), nodes(rbm.hidden)
        energy = -(self.v @ rbm.visible_bias)[:, None] - self.h @ rbm.hidden_bias - self.v @ rbm.weight @ self.h.T
        table = self.v_weights[:, None] + h_weights - energy
        self.log_z = table.logsumexp((0, 1))
        self.log_mass = table - self.log_z
        """(visible nodes, hidden nodes)."""
        self.visible_mass = self.log_mass.logsumexp(1).exp().detach()


def random_dbn(sizes, hidden=3, classes=2, scale=0.7):
    """Bernoulli layers of these sizes, from the data upward, under a top RBM."""
    groups = [[UnitGroup("bernoulli", size)] for size in sizes]
    top = RBM(groups[-1] + [UnitGroup("softmax", 1, classes)] * bool(classes), [UnitGroup("bernoulli", hidden)])
    return randomise(DBN([DirectedLayer(*pair) for pair in itertools.pairwise(groups)], top, classes), scale)


def dbn_log_mass(dbn):
    """Every binary x, and log p(x, y) under the generative weights: (states, N), (states, classes)."""
    joint = Joint(dbn.top)
    above, log_mass = joint.v[:: dbn.classes, : dbn.width], joint.visible_mass.log().view(-1, dbn.classes)
    for layer in reversed(dbn.layers):
        below = nodes(layer.visible)[0]
        given = torch.distributions.Bernoulli(logits=above @ layer.generative_weight + layer.generative_bias)
        above, log_mass = below, (given.log_prob(below[:, None]).sum(2)[:, :, None] + log_mass).logsumexp(1)
    return above, log_mass


def assert_frequencies(samples, states, mass):
    """Each discrete state is drawn as often as it should be, within 4.5 standard errors."""
    frequency = (samples[:, None] == states).all(2).double().mean(0)
    assert frequency.sum() == pytest.approx(1)
    assert ((frequency - mass).abs() <= 4.5 * (mass * (1 - mass) / len(samples)).sqrt() + 1 / len(samples)).all()
