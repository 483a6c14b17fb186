data:
  name: mnist389r
  validation: 0.0
  augmentation:
    copies: 0
    rotation: 15.0
    scale: 0.12
    shear: 0.2
    shift: 0.05
  train_per_class: 10
  test_per_class: 5
  novel: false
model:
  name: dbn
  hidden: 3
  visible_unit: bernoulli
  visible_states: 4
  layers:
  - 2
  layer_unit: bernoulli
  pretrain:
    epochs: 2
    batch_size: 20
    learning_rate: null
    final_ratio: 1.0
    gibbs_steps: 1
    persistent: false
    sample_visible: false
    momentum: 0.9
    initial_momentum: 0.5
    initial_epochs: 5
    weight_decay: 0.001
    initial_bias: 0.0
    centring: false
    sparsity_target: null
    sparsity_cost: 1.0
  top:
    epochs: 3
    batch_size: 20
    learning_rate: null
    final_ratio: 1.0
    gibbs_steps: 1
    persistent: false
    sample_visible: false
    momentum: 0.9
    initial_momentum: 0.5
    initial_epochs: 5
    weight_decay: 0.001
    initial_bias: 0.0
    centring: false
    sparsity_target: null
    sparsity_cost: 1.0
  up_down:
    epochs: 2
    batch_size: 50
    learning_rate: 0.03
    final_ratio: 0.05
    gibbs_steps:
    - 3
    - 6
    - 10
    momentum: 0.9
    weight_decay: 0.0004
  free_labels: false
  labelled_per_class: null
trainer:
  name: cpu
  threads: 1
  accelerator: cpu
  devices: 1
  num_nodes: 1
logger:
  name: csv
report:
  figures: []
study: null
seed: 0
calibration_folds: null
start_from: null
max_steps: null
