"""A way into every step of every stage, including those that take a whole epoch in one of Lightning's steps."""

from beliefnets.training.boltzmann.stages import ContrastiveStage, UpDownStage
from beliefnets.training.stage import Stage

_LEARN = {kind: kind.learn for kind in (ContrastiveStage, UpDownStage)}


def before_steps(action, assign=setattr):
    """Call ``action(stage)`` before each. Give ``monkeypatch.setattr`` to have that undone."""

    def on_train_batch_start(stage, *_):
        if not stage.whole_epochs:
            action(stage)

    def learn(stage, *arguments):
        action(stage)
        return _LEARN[type(stage)](stage, *arguments)

    assign(Stage, "on_train_batch_start", on_train_batch_start)
    for kind in _LEARN:
        assign(kind, "learn", learn)
