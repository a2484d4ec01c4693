"""The radiotracers that parkpet has a template for."""

from enum import StrEnum


class Tracer(StrEnum):
    FDG = "fdg"
    CFT = "cft"
