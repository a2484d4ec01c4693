"""Presets: every choice of input, network and recipe, as data."""

import math
from enum import StrEnum
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from parkpet.imaging.inputs import InputSpec, Intensity

Share = Annotated[float, Field(ge=0, le=1)]


class Record(BaseModel):
    """Stored data: immutable, and strict about unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def but(self, **changes: object) -> Self:
        return self.model_validate(dict(self) | changes)


class Schedule(Record):
    steps: NonNegativeInt
    batch: PositiveInt
    learning_rate: float
    anneal: bool = False
    """Ramp the learning rate up, then down a cosine."""
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: float | None = None

    def scaled(self, steps: float, rate: float = 1.0) -> Self:
        count = math.ceil(round(self.steps * steps, 6))
        return self.but(steps=count, learning_rate=self.learning_rate * rate)


class ClassifierDesign(Record):
    widths: tuple[PositiveInt, ...]
    pool: bool
    """Whether a max-pool follows the first convolution."""
    dropout: Share
    normalised: bool = True
    """Instance norm after each convolution."""
    weighted_average: bool = False
    """Whether the global average learns a weight for each channel at each place."""
    template_gain: float | None = None
    """If set, the input becomes two channels: (scan − mean scan) times this, and the mean scan."""


class ClassifierRecipe(Record):
    """The gate and the six DMI members."""

    input: InputSpec
    design: ClassifierDesign
    gate: Schedule
    pretraining: Schedule
    fold: Schedule
    patience_epochs: PositiveInt | None
    """If set: halve the rate on a plateau, stop after so many idle epochs, and keep the best."""
    mirror: bool
    jitter: NonNegativeFloat = 0.0
    """The most noise that is added within the regions of a training scan."""
    diluted_share: Share = 0.0
    """Of scans of other diseases, how many are blended with another and a healthy one."""
    gate_by_diagnosis: bool = False
    """The gate learns all five diagnoses, and adds up the three parkinsonian ones."""


class GeneratorDesign(Record):
    widths: tuple[PositiveInt, ...]
    blocks: PositiveInt
    normalised: bool
    """Instance norm and spectral norm."""
    template_gain: float | None = None
    """As for the classifier. The output is then an offset from the other tracer's healthy mean."""
    skips: bool = True
    """Without them the U-Net is an autoencoder."""


class CarrierDesign(Record):
    """A generator that learns only what to remove. It needs an input scaled by the brain's mean."""

    widths: tuple[PositiveInt, ...]
    """Of a U-Net that starts at half the input's resolution."""
    gain: float
    """What a scan's difference from the healthy mean is multiplied by."""


class Noise(StrEnum):
    POISSON = "poisson"
    GAUSSIAN = "gaussian"


class AnomalyPath(StrEnum):
    """Which path through the generators gets the simulated anomalies."""

    NONE = "none"
    MAIN = "main"
    PARALLEL = "parallel"


class AnomalyRecipe(Record):
    """Boxes of coarse noise, which the generators must remove."""

    most_boxes: PositiveInt
    least_side_mm: float
    coarse_mm: float
    amplitude: tuple[float, float]
    multiply: bool
    negative_share: Share
    mirrored_share: Share
    fwhm_mm: NonNegativeFloat
    noise: Noise = Noise.POISSON
    path: AnomalyPath = AnomalyPath.PARALLEL
    most_side_mm: float | None = None
    """If set, boxes are near cubes, and small ones are commonest. If not, each side is drawn
    evenly, up to a third of its axis."""
    solid_share: Share = 0.0
    """How much of a box is even, and not noise."""
    at_scan_resolution: bool = False
    """Whether a scan that is smoother than `fwhm_mm` gets anomalies as smooth as itself."""


class LossWeights(Record):
    cycle: NonNegativeFloat
    adversarial: NonNegativeFloat
    consistency: NonNegativeFloat
    denoising: NonNegativeFloat
    squared_denoising: NonNegativeFloat = 0.0
    anomaly_emphasis: NonNegativeFloat = 0.0
    """In the squared loss, a voxel's weight is 1 + this times the anomaly that was put there."""
    emphasise_excess: bool = True
    """If not, a voxel has that emphasis only while some of its anomaly remains."""


class MetaAdRecipe(Record):
    input: InputSpec
    design: GeneratorDesign | CarrierDesign
    discriminator_widths: tuple[PositiveInt, ...]
    anomalies: AnomalyRecipe
    warm_up: Schedule
    """Steps as a plain denoiser, before the dual path."""
    dual_path: Schedule
    losses: LossWeights
    mirror: bool
    keep_deepest: bool
    """Keep the dual-path checkpoint that shows most of a planted lesion, and not the last."""
    through_cft: bool = True
    """If not, one network rebuilds the FDG scan, by the cycle loss alone."""
    broad_anomalies: AnomalyRecipe | None = None
    """Half the scans get these as well. They need an input scaled by the brain's mean."""
    contrast: NonNegativeFloat = 0.0
    """Healthy scans are raised to a power, whose logarithm has this standard deviation."""
    jitter: NonNegativeFloat = 0.0
    """The most noise that is added within the regions of a quarter of the healthy scans."""


class Architecture(StrEnum):
    RESNET = "resnet"
    DENSENET = "densenet"
    SERESNET = "seresnet"


class PdRecipe(Record):
    """A classifier of IPD against healthy, on MetaAD's input."""

    architecture: Architecture
    residual: bool
    """Whether the residual map is its second channel."""
    widths: tuple[PositiveInt, ...]
    blocks: PositiveInt
    schedule: Schedule

    @property
    def name(self) -> str:
        return f"{self.architecture}{'+residual' * self.residual}"


class Preset(Record):
    name: str
    classifiers: ClassifierRecipe
    metaad: MetaAdRecipe
    half_precision: bool = False
    """Train in BF16 where the hardware has it. Validation and serving stay in FP32."""
    pd_classifier: PdRecipe | None = None
    revision: PositiveInt = 1
    """Raised when a release changes the preset of this name."""

    def supersedes(self, other: Self) -> bool:
        return self.name == other.name and self.revision > other.revision

    @property
    def inputs(self) -> tuple[InputSpec, InputSpec]:
        return self.classifiers.input, self.metaad.input

    def scaled(self, steps: float, rate: float = 1.0) -> Self:
        """The same, with every stage's steps and learning rate multiplied."""

        def scale(recipe: Record) -> Record:
            schedules = {name: value for name, value in recipe if isinstance(value, Schedule)}
            return recipe.but(**{name: s.scaled(steps, rate) for name, s in schedules.items()})

        return self.but(**{name: scale(part) for name, part in self if isinstance(part, Record)})


_PAPER_SCHEDULE = Schedule(steps=20_000, batch=6, learning_rate=1e-4)

PAPER = Preset(
    name="paper",
    classifiers=ClassifierRecipe(
        # SPM's standard box, stretched to a cube. A 5 mm scanner and 10 mm of smoothing give 11 mm.
        input=InputSpec(
            shape=(96, 96, 96),
            spacing_mm=(156 / 95, 188 / 95, 136 / 95),
            origin_mm=(-78, -112, -50),
            fwhm_mm=11,
            intensity=Intensity.Z_SCORE,
        ),
        design=ClassifierDesign(widths=(64, 128, 256), pool=True, dropout=0.3),
        gate=_PAPER_SCHEDULE,
        pretraining=_PAPER_SCHEDULE,
        fold=_PAPER_SCHEDULE,
        patience_epochs=10,
        mirror=False,
    ),
    metaad=MetaAdRecipe(
        input=InputSpec(
            shape=(80, 96, 72),
            spacing_mm=(2, 2, 2),
            origin_mm=(-78, -112, -58),
            fwhm_mm=0,
            intensity=Intensity.MIN_MAX,
        ),
        design=GeneratorDesign(widths=(16, 32, 64, 64), blocks=2, normalised=True),
        discriminator_widths=(16, 32, 64, 128),
        anomalies=AnomalyRecipe(
            most_boxes=1,
            least_side_mm=16,
            coarse_mm=8,
            amplitude=(0.1, 0.1),
            multiply=False,
            negative_share=0,
            mirrored_share=0,
            fwhm_mm=0,
        ),
        warm_up=Schedule(steps=0, batch=4, learning_rate=2e-4),
        dual_path=Schedule(steps=20_000, batch=4, learning_rate=2e-4),
        losses=LossWeights(cycle=10, adversarial=1, consistency=1, denoising=5),
        mirror=False,
        keep_deepest=False,
    ),
)


def _fast_input(fwhm_mm: float, intensity: Intensity) -> InputSpec:
    return InputSpec(
        shape=(40, 48, 40),
        spacing_mm=(4, 4, 4),
        origin_mm=(-78, -110, -70),
        fwhm_mm=fwhm_mm,
        intensity=intensity,
    )


def _fast_schedule(steps: int, learning_rate: float) -> Schedule:
    return Schedule(
        steps=steps, batch=18, learning_rate=learning_rate, anneal=True, weight_decay=0.05
    )


_FOCAL = AnomalyRecipe(
    most_boxes=4,
    least_side_mm=16,
    most_side_mm=48,
    coarse_mm=16,
    solid_share=0.8,
    amplitude=(0.2, 0.45),
    multiply=True,
    negative_share=0.8,
    mirrored_share=0.4,
    fwhm_mm=10,
    at_scan_resolution=True,
)

FAST = Preset(
    name="fast",
    classifiers=ClassifierRecipe(
        input=_fast_input(11, Intensity.Z_SCORE),
        design=ClassifierDesign(
            widths=(16, 32, 64), pool=True, dropout=0.1, weighted_average=True, template_gain=2
        ),
        gate=_fast_schedule(3000, 2e-3),
        pretraining=_fast_schedule(900, 2e-3),
        fold=_fast_schedule(300, 1e-3),
        patience_epochs=None,
        mirror=True,
        jitter=0.7,
        diluted_share=0.5,
        gate_by_diagnosis=True,
    ),
    metaad=MetaAdRecipe(
        input=_fast_input(10, Intensity.BRAIN_MEAN),
        design=CarrierDesign(widths=(16, 32, 64), gain=8),
        discriminator_widths=(8, 16, 32, 64),
        anomalies=_FOCAL,
        broad_anomalies=_FOCAL.but(
            most_boxes=2,
            least_side_mm=40,
            most_side_mm=90,
            amplitude=(0.1, 0.3),
            mirrored_share=0.8,
        ),
        warm_up=Schedule(steps=10_000, batch=4, learning_rate=3e-3, anneal=True, clip_norm=1),
        dual_path=Schedule(steps=1500, batch=1, learning_rate=2e-5, anneal=True, clip_norm=1),
        losses=LossWeights(
            cycle=1,
            adversarial=0.01,
            consistency=0.5,
            denoising=1,
            squared_denoising=1000,
            anomaly_emphasis=50,
            emphasise_excess=False,
        ),
        mirror=True,
        keep_deepest=True,
        contrast=0.25,
        jitter=0.17,
    ),
    half_precision=True,
    revision=2,
)

PRESETS = {preset.name: preset for preset in (FAST, PAPER)}

PD_RECIPES = {
    FAST.name: PdRecipe(
        architecture=Architecture.SERESNET,
        residual=True,
        widths=(16, 32, 64),
        blocks=1,
        schedule=_fast_schedule(1200, 2e-3),
    ),
    # The paper names the families and not their sizes. These are ResNet-18's.
    PAPER.name: PdRecipe(
        architecture=Architecture.SERESNET,
        residual=True,
        widths=(64, 128, 256, 512),
        blocks=2,
        schedule=Schedule(steps=5000, batch=4, learning_rate=2e-4, anneal=True),
    ),
}
"""By preset. Training adds such a classifier only on request."""
