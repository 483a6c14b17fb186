"""Using a trained model. Nothing here needs Lightning or Hydra."""
