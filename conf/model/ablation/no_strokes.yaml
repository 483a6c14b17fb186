# Without the bolder and lighter versions of each image.
defaults:
  - /model/ablation/base@_here_
  - _self_

strokes: 0
