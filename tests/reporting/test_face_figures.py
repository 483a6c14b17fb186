import numpy as np

import beliefnets
from beliefnets.data.mnist import read_mnist389r
from beliefnets.reporting.figures import faces
from beliefnets.reporting.report.reading import read_sweep
from beliefnets.settings.mnist import Mnist389r

OFFLINE = ["data=mnist389r", "data.train_per_class=10", "data.test_per_class=8", "hydra/launcher=basic"]


def test_the_figures_show_the_jobs_errors_and_their_models_reconstructions(train):
    sweep = train("experiment=faces_short", *OFFLINE, "model=pca", "model.hidden=9,2", "seed=0,1")
    assert {path.name for path in sweep.folder.glob("*.png")} == {
        "errors.png",
        "reconstructions_train.png",
        "reconstructions_test.png",
    }
    settings = read_sweep(sweep.folder).settings
    figures = faces.draw(settings)
    for axes, split in zip(figures["errors"].axes, ("train", "test"), strict=True):
        means = [[size, s.statistics()[f"{split}/sse"].mean] for size, s in zip((2, 9), settings[::-1], strict=True)]
        assert axes.lines[0].get_xydata().tolist() == means

    x = read_mnist389r(Mnist389r(train_per_class=10, test_per_class=8), 0).test.x[:1].numpy()
    models = [beliefnets.load(next(iter(setting.finished))) for setting in settings[::-1]]
    expected = [x, *(model.reconstruct(x).clip(0, 1) for model in models)]
    for axes, image in zip(figures["reconstructions_test"].subfigs[0].axes, expected, strict=True):
        tile = axes.images[0].get_array()
        np.testing.assert_allclose(tile, 255 * image.reshape(14, 14).repeat(4, 0).repeat(4, 1), atol=0.51)


def test_the_grid_shows_the_papers_sizes_where_it_can():
    assert faces._sizes(set(range(2, 30))) == [3, 5, 10, 20]
    assert faces._sizes({2, 4, 8, 16, 32, 64, 128}) == [2, 8, 32, 128]
