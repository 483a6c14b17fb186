"""The DataModule, the LightningModules and the recipes that run them. Lightning starts here; Hydra is not used."""
