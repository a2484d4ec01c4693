"""Whether a series' tags name a tracer other than the one that the caller gave."""

import re

from parkpet.imaging.decoding.dicom.effort import Effort
from parkpet.imaging.decoding.dicom.tags import Tags
from parkpet.imaging.tracer import Tracer

# The keys are what a refusal may say: the tag's own text is free, and could hold anything.
_PATTERNS = {
    "FDG": r"fdg|fludeoxy|deoxy.{0,20}gluc",
    "CFT": r"cft|win.?35.?428",
    "FDOPA": r"dopa(?!min)",
    "a dopaminergic tracer": r"fp.?cit|ioflupane|pe2i|dtbz|av.?133|raclopride|fallypride",
    "an amyloid tracer": r"florbeta|flutemetamol|amyvid|vizamyl|neuraceq|av.?45|pittsburgh|\bpib\b",
    "a tau tracer": r"flortaucipir|florzolotau|tauvid|av.?1451|t807|mk.?6240|pi.?2620|\bthk",
    "an amino acid": r"methionine|tyrosin|fluciclovine|\bf?(fet|met)\b",
    "a tumour tracer": r"psma|dota|fapi|cholin|thymidine|misonidazole|\b(flt|fmiso)\b",
    "sodium fluoride": r"sodium.?fluoride|\bnaf\b",
    "a perfusion tracer": r"ammonia|\bh2o\b|\bwater\b|rubidium",
}
_NUCLIDES = {
    "carbon-11": r"carbon|11.?c\b|\bc.?11",
    "nitrogen-13": r"nitrogen|13.?n\b|\bn.?13",
    "oxygen-15": r"oxygen|15.?o\b|\bo.?15",
    "gallium-68": r"gallium|68.?ga\b|\bga.?68",
}
_EXPECTED = {Tracer.FDG: {"FDG"}, Tracer.CFT: {"CFT", "carbon-11"}}
_MAX_CHARACTERS = 256
_DRUG, _DRUGS = "Radiopharmaceutical", "RadiopharmaceuticalInformationSequence"


class TracerReader:
    """Reads one upload's tracer tags, once for as long as its files repeat them."""

    def __init__(self) -> None:
        self._stored: list[object] | None = None
        self._named: tuple[str, ...] = ()
        self._steps = 0

    def named(self, image: Tags, effort: Effort) -> tuple[str, ...]:
        """A repeat costs the same `effort`, so that no limit depends on the order of the files."""
        stored, spent = image.stored((_DRUG, _DRUGS)), effort.spent
        if stored and stored == self._stored:
            effort.spend(self._steps)
        else:
            self._named = _named(image)
            self._stored, self._steps = stored, effort.spent - spent
        return self._named


def _named(image: Tags) -> tuple[str, ...]:
    """The known tracers that the tags name, or failing that the known nuclides."""
    drugs, nuclides = [image.text(_DRUG)], []
    for item in image.items(_DRUGS)[:1]:
        drugs += [item.text(_DRUG), *_meanings(item, "Radiopharmaceutical")]
        nuclides += _meanings(item, "Radionuclide")
    return _matches(_PATTERNS, drugs) or _matches(_NUCLIDES, nuclides)


def contradiction(named: tuple[str, ...], tracer: Tracer) -> str | None:
    """The first name that is not `tracer`. Text that names nothing known contradicts nothing."""
    return next((name for name in named if name not in _EXPECTED[tracer]), None)


def _meanings(item: Tags, subject: str) -> list[str]:
    return [code.text("CodeMeaning") for code in item.items(f"{subject}CodeSequence")]


def _matches(patterns: dict[str, str], texts: list[str]) -> tuple[str, ...]:
    text = " ; ".join(texts)[:_MAX_CHARACTERS].lower()
    return tuple(name for name, pattern in patterns.items() if re.search(pattern, text))
