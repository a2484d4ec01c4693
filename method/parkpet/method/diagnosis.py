"""The classes that a cohort labels and that a reading names."""

from enum import StrEnum


class Diagnosis(StrEnum):
    IPD = "IPD"
    MSA = "MSA"
    PSP = "PSP"
    HEALTHY = "healthy"
    OTHER = "other"


PATTERNS = (Diagnosis.IPD, Diagnosis.MSA, Diagnosis.PSP)
"""The parkinsonian classes, in the DMI paper's order."""
