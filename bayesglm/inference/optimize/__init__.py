"""The MLE, REML and the MAP."""
