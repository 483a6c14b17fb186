"""One self-contained page about a trained model, for a reader from outside the field."""
