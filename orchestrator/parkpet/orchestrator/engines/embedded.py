"""The engine that needs no server and no GPU."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from parkpet.imaging.volume import Floats
from parkpet.method.manifest import DMI, SALIENCY, Ensemble, Model, Repository
from parkpet.orchestrator.engines.cpu_network import CpuNetwork


class EmbeddedEngine:
    def __init__(self, repository: Repository, lanes: int = 1) -> None:
        """The weights are checked and read here, and compiled while the first scan is aligned."""
        # The members take longest, and a closed gate needs none.
        models = sorted(repository.manifest.models, key=lambda model: model is DMI)
        # Saliency is slow to compile, and most processes are never asked for it.
        weights = {m: repository.weights(m).read_bytes() for m in models if m is not SALIENCY}
        self._saliency = cache(lambda: CpuNetwork(repository.weights(SALIENCY), lanes=lanes))
        self._compiler = ThreadPoolExecutor(1, thread_name_prefix="compiler")
        self._compiled = {
            model: self._compiler.submit(CpuNetwork, onnx, lanes=lanes)
            for model, onnx in weights.items()
        }
        # Each network already spreads over its lane's cores, so they take turns.
        self._turns = ThreadPoolExecutor(lanes, thread_name_prefix="engine")

    async def infer(self, model: Model | Ensemble, batch: Floats) -> dict[str, Floats]:
        loop = asyncio.get_running_loop()
        outputs = {}
        for step in model.steps:
            batch = await loop.run_in_executor(self._turns, self._run, step, batch)
            outputs[step.output] = batch
        return outputs

    def _run(self, model: Model, batch: Floats) -> Floats:
        network = self._saliency() if model is SALIENCY else self._compiled[model].result()
        return network(batch)

    async def close(self) -> None:
        self._turns.shutdown(cancel_futures=True)
        self._compiler.shutdown(cancel_futures=True)
