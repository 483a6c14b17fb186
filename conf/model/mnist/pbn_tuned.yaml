# Four CSFMs for full MNIST, over two ranges and two transforms. One of them is aligned.
defaults:
  - /schema/model/pbn_combined@_here_
  - /model/mnist/member@members.root
  - /model/mnist/member@members.plain
  - /model/mnist/member@members.unit
  - /model/mnist/member@members.aligned
  - _self_

members:
  root:
    hidden: ${model.hidden}
    steps: 100
  plain:
    hidden: ${model.hidden}
    transform: none
  unit:
    hidden: ${model.hidden}
    data_range: unit
    squeeze: 0.05
    steps: 100
  aligned:
    hidden: ${model.hidden}
    components: 16
    starts: 1
    joint:
      steps: 200
      alignment: 0.95
      optimizer:
        learning_rate: 0.002
