"""Each arm of the papers' comparisons, as a setting of the one trainer."""

from parkpet.imaging.inputs import InputSpec, Intensity
from parkpet.method.presets import (
    PAPER,
    AnomalyPath,
    ClassifierRecipe,
    GeneratorDesign,
    MetaAdRecipe,
    Noise,
    Preset,
)


def paper_recipe(preset: Preset) -> MetaAdRecipe:
    """The paper's MetaAD, on the preset's grid and with its size, steps and batch."""
    own, paper = preset.metaad, PAPER.metaad
    if isinstance(own.design, GeneratorDesign):
        widths, blocks = own.design.widths, own.design.blocks
    else:
        # As in the paper: the discriminator's widths, up to four times the first.
        critic = own.discriminator_widths
        widths, blocks = tuple(min(width, 4 * critic[0]) for width in critic), 1
    return paper.but(
        input=own.input.model_copy(update={"intensity": paper.input.intensity}),
        design=paper.design.but(widths=widths, blocks=blocks),
        discriminator_widths=own.discriminator_widths,
        dual_path=paper.dual_path.but(steps=own.dual_path.steps, batch=own.dual_path.batch),
    )


def ablations(preset: Preset) -> dict[str, MetaAdRecipe]:
    """The rows of MetaAD's Table 2."""
    whole = paper_recipe(preset)
    anomalies = whole.anomalies
    return {
        "cycle only": whole.but(anomalies=anomalies.but(path=AnomalyPath.NONE)),
        "anomalies on the main path": whole.but(anomalies=anomalies.but(path=AnomalyPath.MAIN)),
        "on a parallel path": whole.but(losses=whole.losses.but(consistency=0)),
        "with consistency, Gaussian": whole.but(anomalies=anomalies.but(noise=Noise.GAUSSIAN)),
        "with consistency, Poisson": whole,
    }


def baselines(preset: Preset) -> dict[str, MetaAdRecipe]:
    """The rows of MetaAD's Table 1."""
    cycle_gan = ablations(preset)["cycle only"]
    u_net = cycle_gan.but(through_cft=False)
    return {
        "AE": u_net.but(design=u_net.design.but(skips=False)),
        "U-Net": u_net,
        "CycleGAN": cycle_gan,
        "MetaAD, the paper's recipe": paper_recipe(preset),
    }


def global_mean(recipe: ClassifierRecipe) -> ClassifierRecipe:
    """Uptake over the brain's mean, into a network without norm layers."""
    # A z-score's unit is about a quarter of the brain's mean, so amounts in that unit change too.
    gain = recipe.design.template_gain
    return recipe.but(
        input=recipe.input.model_copy(update={"intensity": Intensity.BRAIN_MEAN}),
        design=recipe.design.but(normalised=False, template_gain=gain and 4 * gain),
        jitter=recipe.jitter / 4,
    )


def every_input(preset: Preset) -> list[InputSpec]:
    """Preparing them together registers each scan once for all the studies."""
    specs = (*preset.inputs, paper_recipe(preset).input, global_mean(preset.classifiers).input)
    return list(dict.fromkeys(specs))
