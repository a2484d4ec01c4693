"""Finding the transform from MNI space to a scan."""
