import dataclasses

import pytest

from beliefnets.experiments.config.differences import config_differences
from beliefnets.settings.boltzmann import Dbn, Rbm
from beliefnets.version import __version__

ADDED = {"final_gibbs_steps", "temperatures", "hottest", "doublings", "tolerance", "exact_bits", "chain_starts"}


def without(config, keys):
    kept = {key: value for key, value in config.items() if key not in keys}
    return {key: without(value, keys) if isinstance(value, dict) else value for key, value in kept.items()}


@pytest.mark.parametrize(("settings", "added"), [(Rbm(), ADDED), (Dbn(), ADDED | {"annealing"})])
def test_a_job_that_began_without_the_later_keys_goes_on(settings, added):
    now = {"model": dataclasses.asdict(settings)}
    assert config_differences(without(now, added), now, __version__) == []
    settings.annealing.doublings = 9
    changes = config_differences(now, {"model": dataclasses.asdict(settings)}, __version__)
    assert changes == ["model.annealing.doublings was 3 and is 9"]
