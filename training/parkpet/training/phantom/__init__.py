"""Simulated subjects: a head, a disease, and a scanner that images them."""
