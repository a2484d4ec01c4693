"""From a training run to a Triton model repository."""
