"""Which of a study's series is the one to read."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from parkpet.imaging.decoding.choices import Choices
from parkpet.imaging.decoding.dicom.instance import Instance, SeriesTags
from parkpet.imaging.decoding.dicom.planes import Plane
from parkpet.imaging.decoding.dicom.tracers import contradiction
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.tracer import Tracer

_MAX_LISTED = 12


@dataclass(frozen=True, eq=False)
class Series:
    tags: SeriesTags
    planes: list[Plane]
    label: str
    """Picks this series alone. A description can hold a name, and a UID often holds a date."""

    def __str__(self) -> str:
        rows, columns = self.planes[0].pixels.shape
        slices = len({plane.position for plane in self.planes})
        facts = [f"{slices} slice{'s' * (slices > 1)} of {columns}×{rows}"]
        if (frames := len(self.planes) // slices) > 1:
            facts.append(f"{frames} frames")
        if self.tags.is_corrected is not None:
            facts.append("attenuation-corrected" if self.tags.is_corrected else "uncorrected")
        return f"series {self.label} ({', '.join(facts)})"


def choose(instances: Sequence[Instance], choices: Choices) -> tuple[Series, tuple[str, ...]]:
    """The one fit series among PET instances, and what was assumed in picking it."""
    found = _group(instances)
    candidates = _requested(found, choices.series) if choices.series else found
    checks: list[tuple[Callable[[Series], Refusal | None], str]] = [
        (_not_a_stack, "not an emission volume"),
        (lambda series: _wrong_tracer(series, choices.tracer), "of another tracer"),
        (_uncorrected, "not attenuation-corrected"),
    ]
    left_out = []
    for check, fault in checks:
        refusals = [check(series) for series in candidates]
        fit = [series for series, refusal in zip(candidates, refusals, strict=True) if not refusal]
        if refusals[0] and not fit:
            raise refusals[0]
        if len(fit) < len(candidates):
            left_out.append(f"Left out {len(candidates) - len(fit)} PET series as {fault}.")
        candidates = fit
    if len(candidates) > 1:
        raise Refusal(
            Reason.AMBIGUOUS_SERIES,
            f"{len(candidates)} PET series could each be meant: {_offer(candidates)}",
        )
    return candidates[0], (f"Read PET {candidates[0]}.", *left_out)


def _group(instances: Sequence[Instance]) -> list[Series]:
    members: dict[tuple[int, str, str, str], list[Instance]] = defaultdict(list)
    for instance in instances:
        if tags := instance.series:
            # Anonymisers can give every series the same UID.
            key = (tags.number or 0, tags.uid, tags.sop_class, str(tags.is_corrected))
            members[key].append(instance)
    uses = Counter(number for number, *_ in members)
    found = []
    for place, key in enumerate(sorted(members), start=1):
        tags = members[key][0].series
        assert tags is not None
        has_own_number = tags.number is not None and uses[tags.number] == 1
        planes = [plane for instance in members[key] for plane in instance.planes]
        found.append(Series(tags, planes, str(tags.number) if has_own_number else f"#{place}"))
    return found


def _requested(found: list[Series], request: str) -> list[Series]:
    fields: list[Callable[[Series], object]] = [
        lambda series: series.label,
        lambda series: series.tags.uid,
        lambda series: series.tags.description,
        lambda series: series.tags.number,
    ]
    wanted = request.strip().casefold()
    for field in fields:
        if matches := [series for series in found if str(field(series)).casefold() == wanted]:
            return matches
    raise Refusal(
        Reason.SERIES_NOT_FOUND,
        f"No PET series matches the one asked for. The study has {_offer(found)}",
    )


def _offer(candidates: Sequence[Series]) -> str:
    listed = "; ".join(map(str, candidates[:_MAX_LISTED]))
    more = "; and more" if len(candidates) > _MAX_LISTED else ""
    return (
        f"{listed}{more}. Pick one by its number, UID or description, "
        f"as in --series '{candidates[0].label}'."
    )


def _not_a_stack(series: Series) -> Refusal | None:
    if series.tags.is_emission_stack and len(series.planes) > 1:
        return None
    what = "a single slice" if len(series.planes) == 1 else "a projection or an attenuation map"
    return Refusal(
        Reason.NOT_A_VOLUME,
        f"PET series {series.label} is {what}. "
        "Send all the slices of the emission series, as a folder or a zip.",
    )


def _wrong_tracer(series: Series, tracer: Tracer) -> Refusal | None:
    if not (other := contradiction(series.tags.tracers, tracer)):
        return None
    way_out = f"Send the {tracer.name} scan"
    if other in Tracer.__members__:
        way_out += f", or give --tracer {Tracer[other]}"
    return Refusal(
        Reason.WRONG_TRACER,
        f"The tags of series {series.label} name {other}, not {tracer.name}. {way_out}.",
    )


def _uncorrected(series: Series) -> Refusal | None:
    if series.tags.is_corrected is not False:
        return None
    return Refusal(
        Reason.NOT_ATTENUATION_CORRECTED,
        f"PET series {series.label} is not corrected for attenuation. Send the corrected series.",
    )
