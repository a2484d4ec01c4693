"""The path of a scan. The command line, Python and gRPC all read through it."""

import asyncio
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Self, TypeVar, TypeVarTuple

import numpy as np
from threadpoolctl import threadpool_limits

from parkpet.imaging.alignment import Aligned, align
from parkpet.imaging.anatomy import template
from parkpet.imaging.decoding import Choices, Limits, decode
from parkpet.imaging.inputs import Prepared, brain_mask, prepare
from parkpet.imaging.nifti_writer import to_nifti
from parkpet.imaging.smoothing import smooth
from parkpet.imaging.tracer import Tracer
from parkpet.imaging.volume import Floats, Volume
from parkpet.method.anomaly import Scores, residual_map
from parkpet.method.decision import Gate, Indices
from parkpet.method.errors import ParkpetError
from parkpet.method.manifest import (
    CFT_GENERATOR,
    DMI,
    FDG_GENERATOR,
    GATE,
    METAAD,
    Ensemble,
    Manifest,
    Model,
    Repository,
)
from parkpet.orchestrator import messages
from parkpet.orchestrator.engines import Engine
from parkpet.orchestrator.reading import Anomaly, Reading, Source
from parkpet.v1 import reader_pb2 as pb

STAGES = ("decode", "register", "prepare", "gate", "dmi", "metaad", "encode")

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")


class Stopwatch:
    """One reading's time in each stage, waiting included."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[name] = time.perf_counter() - start


class Pipeline:
    def __init__(self, manifest: Manifest, engine: Engine, limits: Limits) -> None:
        self.manifest = manifest
        self.limits = limits
        self._engine = engine
        self._workers = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="imaging")
        # The matrices are small, and NumPy's idle threads would spin on the engine's cores.
        self._blas = threadpool_limits(1, user_api="blas")

    @classmethod
    async def open(cls, repository: Repository, triton: str | None, limits: Limits) -> Self:
        """Run the networks on the Triton server at `triton`, or else in this process."""
        engine: Engine
        if triton:
            from parkpet.orchestrator.engines.triton import TritonEngine

            engine = await TritonEngine.connect(triton, repository.manifest)
        else:
            from parkpet.orchestrator.engines.embedded import EmbeddedEngine

            engine = await asyncio.to_thread(EmbeddedEngine, repository)
        return cls(repository.manifest, engine, limits)

    async def close(self) -> None:
        await self._engine.close()
        self._workers.shutdown(cancel_futures=True)
        self._blas.restore_original_limits()

    async def warm_up(self) -> None:
        """Run every stage and every network once, on the template."""
        scan = await self._off_loop(lambda: to_nifti(smooth(template(Tracer.FDG), 6.0)))
        await self.read(scan, Choices(), Stopwatch())
        shape = self.manifest.preset.classifiers.input.shape
        await self._engine.infer(DMI, np.zeros((1, 1, *shape), np.float32))

    async def answer(
        self, payload: bytes, options: pb.ReadOptions, watch: Stopwatch
    ) -> pb.ReadScanResponse:
        """`read`, with the wire's messages in and out."""
        reading = await self.read(payload, messages.choices(options), watch)
        with watch.stage("encode"):
            response = await self._off_loop(messages.response, reading, self.manifest, options)
        response.stage_seconds.update(watch.seconds)
        return response

    async def read(self, payload: bytes, choices: Choices, watch: Stopwatch) -> Reading:
        """Read one FDG scan. Raises `Refusal` if it is unfit."""
        preset = self.manifest.preset
        source, aligned = await self._off_loop(self._align, payload, choices, watch)
        with watch.stage("prepare"):
            for_classifiers, for_metaad = await asyncio.gather(
                self._off_loop(prepare, aligned, preset.classifiers.input),
                self._off_loop(prepare, aligned, preset.metaad.input),
            )
        (gate, indices), anomaly = await asyncio.gather(
            self._classify(for_classifiers, watch), self._anomaly(for_metaad, watch)
        )
        return Reading(source, aligned.quality, aligned.transform.affine, gate, indices, anomaly)

    def _align(self, payload: bytes, choices: Choices, watch: Stopwatch) -> tuple[Source, Aligned]:
        """One job, so that only as many scans lie unpacked as there are workers."""
        with watch.stage("decode"):
            scan = decode(payload, choices, self.limits)
            source = Source(hashlib.sha256(payload).hexdigest(), scan.simulated, scan.assumptions)
        with watch.stage("register"):
            return source, align(scan.volume, choices.tracer)

    async def _classify(self, scan: Prepared, watch: Stopwatch) -> tuple[Gate, Indices | None]:
        thresholds = self.manifest.thresholds
        (probability,) = (await self._infer(GATE, scan, watch))[GATE.output]
        gate = Gate(float(probability), thresholds.gate)
        if not gate.is_open:
            return gate, None
        members = (await self._infer(DMI, scan, watch))[DMI.output]
        return gate, Indices.of(members, self.manifest.classes, thresholds)

    async def _anomaly(self, scan: Prepared, watch: Stopwatch) -> Anomaly:
        outputs = await self._infer(METAAD, scan, watch)
        cft, reconstruction = outputs[CFT_GENERATOR.output][0], outputs[FDG_GENERATOR.output][0]
        return await self._off_loop(self._maps, scan, cft, reconstruction)

    def _maps(self, scan: Prepared, cft: Floats, reconstruction: Floats) -> Anomaly:
        spec = self.manifest.preset.metaad.input
        brain, affine = brain_mask(spec), spec.grid.affine
        residual = residual_map(scan, reconstruction)
        uptake = (scan.data - scan.data[brain].mean()) / scan.brain_mean + 1
        cft = cft - spec.background
        return Anomaly(
            scores=Scores.of(residual[scan.seen]),
            scan=Volume(uptake * scan.seen, affine),
            residual=Volume(residual, affine),
            synthetic_cft=Volume(cft / cft[brain].mean() * brain, affine),
        )

    async def _infer(
        self, model: Model | Ensemble, scan: Prepared, watch: Stopwatch
    ) -> dict[str, Floats]:
        with watch.stage(model.name):
            outputs = await self._engine.infer(model, scan.data[None, None])
        # NaN would compare as a closed gate.
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise ParkpetError(f"The {model.name} model's output is not finite. Export it again.")
        return {name: output[0] for name, output in outputs.items()}

    async def _off_loop(
        self, work: Callable[[*_Arguments], _Result], *arguments: *_Arguments
    ) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._workers, work, *arguments)
