"""Cohorts, the phantom, the networks and their training."""
