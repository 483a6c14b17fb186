# Our best classifier for images: windows slide over an image and its edges, and each has a mixture for each class.
defaults:
  - /schema/model/pbn_convolutional@_here_
  - _self_

_target_: beliefnets.lightning.ConvolutionalPBNModule
cells: 14 # along the side of the image; the windows' sides are counted in these
pixel_windows: [5] # on the image's own values
edge_windows: [4] # on its edges
upright_windows: [6, 14] # on the edges of the image once it is centred, unslanted and scaled
components: null # of each mixture; each null here follows the data
shift: null # pixels by which the training images are moved
steps: null # of the alignment, which tunes the filters and the mixtures to classify
