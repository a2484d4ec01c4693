"""A simulated subject, wholly decided by a seed."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from parkpet.imaging.anatomy import GRID, anatomy
from parkpet.imaging.interpolation import interpolate
from parkpet.imaging.smoothing import blur
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Volume, transform
from parkpet.training.phantom.disease import PREVALENCE, Clinical, Condition, Disease
from parkpet.training.phantom.head import draw_shape, draw_uptake
from parkpet.training.phantom.scanner import Scanner


def _condition_of(number: int) -> Condition:
    """Steps of the golden ratio give even a small cohort each condition in its share."""
    place = number * (5**0.5 - 1) / 2 % 1
    return list(PREVALENCE)[np.searchsorted(np.cumsum(list(PREVALENCE.values())), place)]


@dataclass(frozen=True, eq=False)
class Subject:
    """Use `dataclasses.replace` to scan the same person with another scanner or disease."""

    seed: tuple[int, int]
    disease: Disease
    clinical: Clinical
    shape: Floats
    scanner: Scanner
    visit: int = 0
    """Another visit has the same healthy uptake, and noise of its own."""

    @classmethod
    def draw(cls, seed: int, number: int, condition: Condition | None = None) -> Self:
        """Subject `number` of the cohort with this seed. The default mix picks the condition."""
        rng = np.random.default_rng([seed, number, 0])
        disease = Disease.draw(condition or _condition_of(number), rng)
        shape, scanner = draw_shape(rng), Scanner.draw(rng)
        return cls((seed, number), disease, Clinical.draw(disease, rng), shape, scanner)

    def two_years_later(self) -> Self:
        """The same person on another scanner, with the disease up to half as bad again."""
        visit = self.visit + 1
        rng = np.random.default_rng([*self.seed, 0, visit])
        growth = rng.uniform(1, 1.5)
        return replace(
            self,
            disease=replace(self.disease, severity=self.disease.severity * growth),
            clinical=self.clinical.later(2, growth),
            scanner=Scanner.draw(rng),
            visit=visit,
        )

    def scan(self, tracer: Tracer = Tracer.FDG, planted: Floats | None = None) -> Volume:
        """The scan in scanner space. `planted` multiplies the uptake on the anatomy's grid."""
        stream = [*self.seed, 1 + list(Tracer).index(tracer)]
        rng = np.random.default_rng(stream)
        uptake = draw_uptake(rng, self.disease, tracer)
        if self.visit:
            rng = np.random.default_rng([*stream, self.visit])
        if planted is not None:
            uptake = uptake * planted
        scan = self.scanner.image(self._in_own_shape(uptake), rng)
        if not self.scanner.stripped:
            return scan
        brain = blur(self._in_own_shape(anatomy().brain), 3.0)
        brain = Volume(brain, self.scanner.pose @ GRID.affine).resampled(scan.grid, outside=0).data
        return Volume(scan.data * (brain > rng.uniform(0.05, 0.5)), scan.affine)

    def _in_own_shape(self, data: Floats) -> Floats:
        indices = self.shape / np.float32(GRID.spacing_mm[0])
        for along, own in zip(
            indices, np.indices(GRID.shape, np.float32, sparse=True), strict=True
        ):
            along += own
            along.clip(0, own.max(), out=along)
        return interpolate(data, indices)

    def to_mni(self, points: Floats) -> Floats:
        """Where points in the scanner truly lie in MNI space."""
        own = transform(np.linalg.inv(self.scanner.pose), points)
        return own + np.stack([Volume(axis, GRID.affine).sample(own, 0) for axis in self.shape])
