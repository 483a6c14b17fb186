"""The transposed start of a DBN's top, sampled data, denoising and mirrored images."""

import itertools

import pytest
import torch

from beliefnets import BeliefnetsError
from beliefnets.lightning import DataModule, DBNAutoencoderModule, DBNModule, RBMModule
from beliefnets.models.boltzmann.rbm import RBM
from beliefnets.models.boltzmann.unit_groups import UnitGroup
from beliefnets.training.trainer import make_trainer, quietly


def fit(module, x):
    data = DataModule.from_arrays(x, test_fraction=0)
    with quietly():
        make_trainer(data).fit(module, data)
    return module


def bars(rows):
    return (torch.rand(rows, 2, 1) < 0.5).float().expand(-1, -1, 3)


def test_under_a_transposed_top_the_bound_is_the_lower_rbms_likelihood():
    untrained = {"top": {"epochs": 0}, "up_down": {"epochs": 0}, "chain_starts": 0}
    module = DBNModule(hidden=8, layers=[4], top_start="transposed", pretrain={"epochs": 40}, **untrained)
    dbn = fit(module, bars(100)).recipe.stack
    layer, rbm = dbn.layers[0], RBM([UnitGroup("bernoulli", 6)], [UnitGroup("bernoulli", 4)])
    rbm.weight, rbm.visible_bias, rbm.hidden_bias = (
        layer.recognition_weight,
        layer.generative_bias,
        layer.recognition_bias,
    )
    states = torch.tensor([*itertools.product((0.0, 1.0), repeat=6)])
    exact = (-rbm.free_energy(states)).log_softmax(0)
    assert exact.std() > 1
    # q is then the true posterior, so that even a single draw has no noise.
    torch.testing.assert_close(dbn.log_density(states), exact, atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"top_start": "transposed", "hidden": 5}, "each of the last layer's 6 inputs"),
        ({"top_start": "transposed", "layers": []}, "needs a layer"),
        ({"top_start": "transposed", "visible_unit": "ted"}, "needs bernoulli"),
        ({"pretrain": {"sample_data": True}, "visible_unit": "ted"}, "model.pretrain.sample_data needs bernoulli"),
    ],
)
def test_what_the_units_or_sizes_do_not_allow_is_refused(keys, cause):
    with pytest.raises(BeliefnetsError, match=cause):
        fit(DBNModule(**keys), bars(10))


def test_sampled_data_is_binary_with_the_datas_means():
    seen, grey = [], torch.tensor([[0.1, 0.5], [0.8, 1.0]]).expand(200, -1, -1)

    class Watching(RBMModule):
        def on_train_batch_start(self, *arguments):
            if not seen:
                self.stage.update.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
            return super().on_train_batch_start(*arguments)

    fit(Watching(hidden=2, epochs=10, batch_size=200, sample_data=True), grey)
    assert torch.cat(seen).unique().tolist() == [0, 1]
    torch.testing.assert_close(torch.cat(seen).mean(0), grey[0].flatten(), atol=0.04, rtol=0)


def test_denoising_hides_that_share_of_the_inputs_in_training_alone_and_is_unbiased():
    module = DBNAutoencoderModule(hidden=2, layers=[], top={"epochs": 1}, finetune={"epochs": 1, "corruption": 0.3})
    x = bars(40)
    stage, rows = fit(module, x).stage, x.flatten(1)[:1].expand(20000, -1)
    corrupted = stage.train().corrupted(rows)
    assert (corrupted == x.flatten(1).mean(0)).float().mean() == pytest.approx(0.3, abs=0.01)
    torch.testing.assert_close(corrupted.mean(0), rows[0], atol=0.02, rtol=0)
    assert stage.eval().corrupted(rows) is rows


def test_a_mirrored_image_is_a_copy_of_its_original():
    plain, more = (
        DataModule("mnist389r", train_per_class=3, test_per_class=1, augmentation=keys).splits
        for keys in ({}, {"mirror": True, "copies": 1})
    )
    assert (len(more.train), more.copies) == (36, 27)
    assert more.train.x[9:18].view(9, 14, 14).equal(plain.train.x.view(9, 14, 14).flip(2))
    assert more.groups.tolist() == [*range(9)] * 4
    assert more.test.x.equal(plain.test.x)
