# Table IV's CSFM on the pixels' logits, its "expanded" data.
defaults:
  - /model/mnist/csfm_unit@_here_
  - _self_

data_range: real
temperature: 500
preference: 0.015
