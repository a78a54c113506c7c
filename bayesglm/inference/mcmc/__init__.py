"""The samplers, and in `choice` which of them runs."""
