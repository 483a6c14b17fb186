# Without the bolder and lighter versions of each image.
defaults:
  - /model/pbn_tuned@_here_
  - _self_

strokes: 0
