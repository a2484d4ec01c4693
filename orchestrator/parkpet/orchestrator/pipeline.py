"""The path of a scan. The command line, Python and gRPC all read through it."""

import asyncio
import hashlib
import math
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from threadpoolctl import threadpool_limits

from parkpet.imaging.alignment import Aligned, align
from parkpet.imaging.anatomy import template
from parkpet.imaging.decoding import Choices, Limits, Scan, decode
from parkpet.imaging.inputs import Prepared, prepare_each
from parkpet.imaging.nifti_writer import to_nifti
from parkpet.imaging.refusal import Reason, Refusal, blaming_prior
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.uptake import regional_uptake
from parkpet.imaging.volume import Floats
from parkpet.method.anomaly import Scores, residual_map
from parkpet.method.clinical import Clinical
from parkpet.method.decision import Indices
from parkpet.method.diagnosis import PATTERNS, Diagnosis
from parkpet.method.follow_up import Comparison
from parkpet.method.manifest import DMI, FUSION, SALIENCY, Repository
from parkpet.method.normals import Normals, Regional
from parkpet.orchestrator import machine
from parkpet.orchestrator import options as wire
from parkpet.orchestrator.engines import Engine
from parkpet.orchestrator.model_info import model_info
from parkpet.orchestrator.networks import Networks
from parkpet.orchestrator.options import Extras, OtherModels, Prior, UnsupportedOption
from parkpet.orchestrator.reading import Anomaly, FollowUp, Reading, Source
from parkpet.orchestrator.response import response
from parkpet.orchestrator.stopwatch import Stopwatch
from parkpet.orchestrator.workers import Workers, together
from parkpet.v1 import reader_pb2 as pb

if TYPE_CHECKING:
    from parkpet.method.fusion import Fusion

_PLAIN = Extras()
_CORES_PER_LANE = 4
"""A small network gains little from more cores, so a larger server runs several at once."""
_NATIVE_BYTES_PER_VOXEL = 12


class _WithNativeOutputs(Limits):
    """Also reserves memory for outputs on the scan's grid, which have one frame whatever it has."""

    def check_image(self, frame_voxels: int, frames: int, voxel_bytes: int) -> None:
        super().check_image(frame_voxels, frames, voxel_bytes)
        if self.reserve:
            self.reserve(_NATIVE_BYTES_PER_VOXEL * frame_voxels)


class Pipeline:
    def __init__(
        self, repository: Repository, engine: Engine, limits: Limits, workers: int | None = None
    ) -> None:
        self.manifest = repository.manifest
        self.limits = limits
        self._normals = Normals.stored_in(repository)
        self._stored_fusion = path.read_bytes() if (path := repository.file(FUSION)) else None
        self.info = model_info(self.manifest, self._normals)
        self._engine = engine
        self.workers = Workers(workers or machine.cores())
        self._off_loop = self.workers.run
        # The matrices are small, and NumPy's idle threads would spin on the engine's cores.
        self._blas = threadpool_limits(1, user_api="blas")

    @classmethod
    async def open(
        cls, repository: Repository, triton: str | None, limits: Limits, workers: int | None = None
    ) -> Self:
        """Run the networks on the Triton server at `triton`, or else in this process."""
        engine: Engine
        if triton:
            from parkpet.orchestrator.engines.triton import TritonEngine

            engine = await TritonEngine.connect(triton, repository.manifest)
        else:
            from parkpet.orchestrator.engines.embedded import EmbeddedEngine

            lanes = math.ceil((workers or 1) / _CORES_PER_LANE)
            engine = await asyncio.to_thread(EmbeddedEngine, repository, lanes)
        return await cls.on(engine, repository, limits, workers)

    @classmethod
    async def on(
        cls, engine: Engine, repository: Repository, limits: Limits, workers: int | None = None
    ) -> Self:
        """The pipeline takes over the engine, and closes it even if it cannot start."""
        try:
            return cls(repository, engine, limits, workers)
        except BaseException:
            await engine.close()
            raise

    async def close(self) -> None:
        await self._engine.close()
        self.workers.close()
        self._blas.restore_original_limits()

    async def warm_up(self) -> None:
        """Run every stage and every network of a plain reading once, on the template."""
        scan = await self._off_loop(lambda: to_nifti(smooth(template(Tracer.FDG), 6.0)))
        await self.read(scan, Choices(), Stopwatch())
        shape = self.manifest.preset.classifiers.input.shape
        await self._engine.infer(DMI, np.zeros((1, 1, *shape), np.float32))

    def check(self, options: pb.ReadOptions) -> None:
        if options.model_digest not in ("", self.manifest.digest):
            raise OtherModels(
                f"The request pins other models than these, whose digest is {self.manifest.digest}."
                " Send it where those are served, or pin these."
            )

    async def answer(
        self,
        payload: bytes,
        options: pb.ReadOptions,
        watch: Stopwatch,
        prior: bytes = b"",
        limits: Limits | None = None,
    ) -> pb.ReadScanResponse:
        """`read`, with the wire's messages in and out."""
        self.check(options)
        reading = await self.read(
            payload, wire.choices(options), watch, wire.extras(options, prior), limits
        )
        answer = await self._off_loop(
            response, reading, self.manifest, self.info.model, options, watch
        )
        answer.stage_seconds.update(watch.seconds)
        return answer

    async def read(
        self,
        payload: bytes,
        choices: Choices,
        watch: Stopwatch,
        extras: Extras = _PLAIN,
        limits: Limits | None = None,
    ) -> Reading:
        """Read one scan. Raises `Refusal` if it or its prior is unfit."""
        preset, tracer, networks = self.manifest.preset, choices.tracer, self._for(extras, watch)
        limits = limits or self.limits
        of_scan = _WithNativeOutputs(**vars(limits)) if extras.native_outputs else limits
        source, aligned = await self._align(payload, choices, of_scan, watch)
        follow_up = None
        if extras.prior:
            with watch.stage("follow_up"):
                follow_up = await self._follow_up(source, aligned, extras.prior, limits, networks)
        with watch.stage("prepare"):
            for_classifiers, for_metaad = await self._off_loop(prepare_each, aligned, preset.inputs)
        async with together() as tasks:
            classifying = tasks.create_task(networks.classify(for_classifiers, tracer))
            cycling = tasks.create_task(self._anomaly(for_metaad, tracer, networks))
            regions = await self._off_loop(self._regions, for_classifiers, tracer)
        classification, anomaly = classifying.result(), cycling.result()
        pd, fused, saliency = await networks.pd(anomaly, tracer), None, None
        if classification and classification.indices:
            if extras.clinical and self._stored_fusion:
                with watch.stage("fusion"):
                    fused = await self._off_loop(
                        self._fuse, classification.indices, extras.clinical
                    )
            if extras.saliency:
                saliency = await networks.saliency(for_classifiers)
        return Reading(source, regions, anomaly, classification, pd, fused, saliency, follow_up)

    def _for(self, extras: Extras, watch: Stopwatch) -> Networks:
        if extras.saliency and SALIENCY not in self.manifest.models:
            raise UnsupportedOption(
                "These models have no saliency graph. "
                "`parkpet export OLD_DIR --out NEW_DIR` adds it to a copy of them."
            )
        usual = self.manifest.thresholds
        thresholds = usual.strict() if extras.strict_cutoffs else usual
        return Networks(self.manifest, self._engine, thresholds, watch)

    async def _align(
        self, payload: bytes, choices: Choices, limits: Limits, watch: Stopwatch
    ) -> tuple[Source, Aligned]:
        """In one turn, so that only as many scans lie unpacked as there are workers."""
        async with self.workers.turn(watch), together() as tasks:
            hashing = tasks.create_task(self._off_loop(hashlib.sha256, payload))
            scan = await self._off_loop(_decode, payload, choices, limits, watch)
            aligned = await self._off_loop(_register, scan, choices.tracer, watch)
        source = Source(
            sha256=hashing.result().hexdigest(),
            tracer=choices.tracer,
            simulated=scan.simulated,
            assumptions=scan.assumptions,
            dicom=scan.dicom,
            grid=scan.volume.grid,
            transform=aligned.transform,
            quality=aligned.quality,
        )
        return source, aligned

    async def _anomaly(self, scan: Prepared, tracer: Tracer, networks: Networks) -> Anomaly:
        def score(middle: Floats, reconstruction: Floats) -> Anomaly:
            residual = residual_map(scan, reconstruction)
            return Anomaly(scan, middle, residual, Scores.of(residual[scan.seen]))

        return await self._off_loop(score, *await networks.cycle(scan, tracer))

    def _regions(self, scan: Prepared, tracer: Tracer) -> Regional:
        uptake = regional_uptake(scan, self.manifest.preset.classifiers.input)
        return Regional.of(uptake, self._normals if tracer is Tracer.FDG else None)

    @cached_property
    def _fusion(self) -> "Fusion":
        # XGBoost takes longer to import than a scan takes to read.
        from parkpet.method.fusion import Fusion

        return Fusion(self._stored_fusion or b"")

    def _fuse(self, indices: Indices, clinical: Clinical) -> dict[Diagnosis, float]:
        (fused,) = self._fusion(np.array([[indices.mean[name] for name in PATTERNS]]), [clinical])
        return dict(zip(PATTERNS, fused.tolist(), strict=True))

    async def _follow_up(
        self, source: Source, aligned: Aligned, prior: Prior, limits: Limits, networks: Networks
    ) -> FollowUp:
        # Its steps count towards one stage, and leave the other stages' times as they were.
        networks = replace(networks, watch=Stopwatch())
        with blaming_prior():
            earlier, earlier_aligned = await self._align(
                prior.payload, prior.choices, limits, networks.watch
            )
        if source.dicom and earlier.dicom and not source.dicom.same_patient(earlier.dicom):
            raise Refusal(
                Reason.DIFFERENT_PATIENTS,
                "The tags of the prior scan name another patient. Send a prior of the same one.",
                of_prior=True,
            )

        spec = self.manifest.preset.classifiers.input
        both = await self._off_loop(Comparison.of, earlier_aligned, aligned, spec)
        before, now = [await networks.classify(scan, source.tracer) for scan in both.scans]
        return FollowUp(earlier, both, before, now)


def _decode(payload: bytes, choices: Choices, limits: Limits, watch: Stopwatch) -> Scan:
    with watch.stage("decode"):
        return decode(payload, choices, limits)


def _register(scan: Scan, tracer: Tracer, watch: Stopwatch) -> Aligned:
    with watch.stage("register"):
        return align(scan.volume, tracer)
