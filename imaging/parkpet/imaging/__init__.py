"""Volumes, decoding, registration to MNI space, quality checks and model inputs."""
