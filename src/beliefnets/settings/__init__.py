"""Plain dataclasses that hold every default, once. They are Hydra's schemas too."""
