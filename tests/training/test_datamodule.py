import torch

from beliefnets.data.splits import Split
from beliefnets.training.batches import Batches


def test_an_epoch_holds_each_sample_once_with_the_classes_in_proportion():
    split, generator = Split(torch.arange(100.0)[:, None], (torch.arange(100) < 20).long()), torch.Generator()
    batches = Batches(split, None, 10, lambda: generator, numbered=True)
    first, second = list(batches), list(batches)
    assert torch.cat([batch.rows for batch in first]).sort().values.tolist() == list(range(100))
    assert all(batch.x[:, 0].equal(batch.rows.float()) and 1 <= batch.y.sum() <= 3 for batch in first)
    assert not first[0].rows.equal(second[0].rows)
