"""scikit-learn estimators over the training code that the command line uses."""
