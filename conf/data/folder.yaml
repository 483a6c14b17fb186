# Images of your own: data.path holds one folder for each class, or else unlabelled images.
defaults:
  - /schema/data/folder@_here_
