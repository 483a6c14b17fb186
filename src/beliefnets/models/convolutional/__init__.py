"""The convolutional PBN: views of an image, windows that slide over each view, and a mixture for each window."""
