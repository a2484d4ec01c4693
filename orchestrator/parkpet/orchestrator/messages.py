"""Translation between the pipeline's types and the wire's."""

import uuid
from collections.abc import Mapping
from dataclasses import asdict
from functools import cache
from importlib.metadata import version

from parkpet.imaging.decoding import Choices, StoredAs
from parkpet.imaging.nifti_writer import to_nifti
from parkpet.imaging.volume import Volume
from parkpet.method.decision import Outcome
from parkpet.method.diagnosis import Diagnosis
from parkpet.method.manifest import Manifest, TrainingData
from parkpet.orchestrator.reading import Anomaly, Reading
from parkpet.v1 import reader_pb2 as pb

_STORED_AS = {pb.StoredAs.Value(f"STORED_AS_{order.name}"): order for order in StoredAs}

_NOTICES = {
    TrainingData.SYNTHETIC: "These models were trained on simulated scans only. "
    "Their results say nothing about a patient.",
    TrainingData.MIXED: "These models were trained partly on simulated scans. For research only.",
    TrainingData.REAL: "These models were trained on real scans. For research only.",
}


@cache
def _software_version() -> str:
    return version("parkpet")


def read_options(
    series: str | None, stored_as: StoredAs | str | None, maps: bool, request_id: str
) -> pb.ReadOptions:
    order = StoredAs(stored_as).name if stored_as else "UNSPECIFIED"
    return pb.ReadOptions(
        request_id=request_id,
        series=(series or "").encode(errors="replace").decode(),
        stored_as=pb.StoredAs.Value(f"STORED_AS_{order}"),
        include_maps=maps,
    )


def choices(options: pb.ReadOptions) -> Choices:
    return Choices(series=options.series or None, stored_as=_STORED_AS.get(options.stored_as))


def _indices(values: Mapping[Diagnosis, float]) -> pb.Indices:
    return pb.Indices(**{pattern.lower(): value for pattern, value in values.items()})


def _model(manifest: Manifest) -> pb.ModelInfo:
    return pb.ModelInfo(
        name=manifest.name,
        training_data=pb.TrainingData.Value(f"TRAINING_DATA_{manifest.training_data.name}"),
        notice=_NOTICES[manifest.training_data],
        digest=manifest.digest,
        preset=manifest.preset.name,
    )


def model_info(manifest: Manifest) -> pb.GetModelInfoResponse:
    return pb.GetModelInfoResponse(
        model=_model(manifest),
        gate_threshold=manifest.thresholds.gate,
        cutoffs=_indices(manifest.thresholds.cutoffs),
        trained_on={name: pb.ScanCounts(**dict(n)) for name, n in manifest.trained_on.items()},
        validation=manifest.validation,
        software_version=_software_version(),
    )


def _maps(anomaly: Anomaly, manifest: Manifest) -> pb.Maps:
    def encode(volume: Volume) -> bytes:
        description = f"parkpet; models' training data: {manifest.training_data}"
        return to_nifti(volume, description, space="mni")

    return pb.Maps(
        residual_mni=encode(anomaly.residual),
        synthetic_cft=encode(anomaly.synthetic_cft),
        scan_mni=encode(anomaly.scan),
    )


def response(reading: Reading, manifest: Manifest, options: pb.ReadOptions) -> pb.ReadScanResponse:
    indices, quality = reading.indices, reading.quality
    outcome = indices.outcome if indices else Outcome.NO_PATTERN
    message = pb.Reading(
        outcome=pb.Outcome.Value(f"OUTCOME_{outcome.name}"),
        gate=pb.Gate(**asdict(reading.gate)),
        anomaly=pb.Anomaly(**asdict(reading.anomaly.scores)),
        quality=pb.Quality(
            template_match=quality.match,
            coverage={region.value: share for region, share in quality.coverage.items()},
            resolution_mm=quality.fwhm_mm,
            mni_to_scan=reading.mni_to_scan.ravel().tolist(),
            warp_mm=quality.warp_mm,
            assumptions=reading.source.assumptions,
        ),
        model=_model(manifest),
        request_id=options.request_id or str(uuid.uuid4()),
        input_sha256=reading.source.sha256,
        software_version=_software_version(),
        simulated_scan=reading.source.simulated,
    )
    if indices:
        message.pattern = pb.Pattern.Value(f"PATTERN_{indices.pattern.name}")
        message.indices.CopyFrom(_indices(indices.mean))
        message.members.extend(map(_indices, indices.members))
    maps = _maps(reading.anomaly, manifest) if options.include_maps else None
    return pb.ReadScanResponse(reading=message, maps=maps)
