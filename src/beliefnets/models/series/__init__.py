"""The model of series: pooled mixtures for its answers, and an autoregression for its density."""
