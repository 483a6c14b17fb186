"""Overrides that make each model config tiny, while every stage keeps several epochs and all its kinds of state."""

from pathlib import Path

CONFIGS = sorted(path.stem for path in (Path(__file__).parents[1] / "conf" / "model").glob("*.yaml"))
WAVES = Path(__file__).parent / "stored" / "0.4.0" / "waves.ts"
DATA = ["data.train_per_class=19", "data.test_per_class=7", "data.validation=0.2"]

_PBN = ["steps=8", "batch_size=5", "schedule.name=cosine", "early_stopping.every=2"]
_JOINT = ["joint.steps=5", "joint.batch_size=8", "joint.alignment=0.5", "joint.optimizer.name=sgd"]
_WINDOWS = ["cells=5", "filters=3", "components=2", "pixel_windows=[3]", "edge_windows=[]", "upright_windows=[4]"]
_STACK = ["layers=[9]", "pretrain.epochs=3", "top.epochs=3", "pretrain.batch_size=16", "top.batch_size=16"]
_MODELS = {
    "pbn_autoencoder": [*_PBN, "early_stopping.patience=3", "early_stopping.min_delta=100"],
    "pbn_generative": [*_PBN, "init=autoencoder", "autoencoder.steps=3", "trace=[0,2,7]"],
    "pbn_deterministic": [*_PBN, "optimizer.name=sgd", "optimizer.learning_rate=0.001"],
    "pbn_tuned": ["starts=2", "components=2", "search_folds=2", *_JOINT],
    "pbn_convolutional": [*_WINDOWS, "steps=8", "batch_size=16", "optimizer.name=sgd", "early_stopping.every=2"],
    "pbn_combined": [f"members.{member}.{setting}" for member in ("unit", "real") for setting in _PBN],
    "rbm": ["epochs=3", "batch_size=15", "persistent=true", "sparsity_target=0.2"],
    "harmonium": ["epochs=3", "batch_size=16", "annealing.steps=5"],
    "harmonium_reducer": ["epochs=3", "batch_size=16"],
    "dbn": [*_STACK, "up_down.epochs=3", "up_down.batch_size=20", "labelled_per_class=10"],
    "dbn_autoencoder": [*_STACK, "finetune.epochs=3", "finetune.batch_size=16"],
    "pca": [],
    "gmm": [],
    "svm": ["cost=1"],
    "svm_rbf": ["gamma=1"],
    "dnn": ["layers=[9]", "pretrain.epochs=3", "pretrain.batch_size=16", "finetune.epochs=3", "finetune.batch_size=16"],
    "cnn": ["layers=[2,3]", "kernel_size=3", "epochs=3", "batch_size=16", "optimizer.name=sgd"],
}


def tiny(name):
    if name == "pbn_series":
        return ["model=pbn_series", "model.groups=4", "data=series", f"data.path={WAVES}", "data.validation=0.2"]
    return [f"model={name}", "model.hidden=3", *DATA, *(f"model.{setting}" for setting in _MODELS[name])]
