"""The networks of a model repository, as they are served."""

from torch import nn

from parkpet.method.decision import MEMBERS
from parkpet.method.diagnosis import PATTERNS
from parkpet.method.manifest import CFT_GENERATOR, DMI, FDG_GENERATOR, GATE, PD_CLASSIFIER
from parkpet.method.presets import Preset
from parkpet.training.networks.classifier import (
    GateProbability,
    MemberProbabilities,
    PddNet,
    gate_classes,
)
from parkpet.training.networks.generator import new_generator
from parkpet.training.networks.pd import PdNet, PdProbability


def untrained(preset: Preset) -> nn.ModuleDict:
    """The networks by model name, in evaluation mode, ready for weights to be loaded."""
    recipe = preset.classifiers
    members = (PddNet(recipe, len(PATTERNS)) for _ in range(MEMBERS))
    networks = {
        GATE.name: GateProbability(PddNet(recipe, len(gate_classes(recipe))), recipe),
        DMI.name: MemberProbabilities(members),
        CFT_GENERATOR.name: new_generator(preset.metaad),
        FDG_GENERATOR.name: new_generator(preset.metaad),
    }
    if preset.pd_classifier:
        networks[PD_CLASSIFIER.name] = PdProbability(PdNet(preset.pd_classifier))
    return nn.ModuleDict(networks).eval()
