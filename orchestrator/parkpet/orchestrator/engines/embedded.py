"""The engine that needs no server and no GPU."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from parkpet.imaging.volume import Floats
from parkpet.method.manifest import MODELS, Ensemble, Model, Repository
from parkpet.orchestrator.engines.cpu_network import CpuNetwork


class EmbeddedEngine:
    def __init__(self, repository: Repository) -> None:
        self._networks = {model: CpuNetwork(repository.weights(model)) for model in MODELS}
        # Each network already spreads over every core, so they take turns.
        self._turns = ThreadPoolExecutor(1, thread_name_prefix="engine")

    async def infer(self, model: Model | Ensemble, batch: Floats) -> dict[str, Floats]:
        loop = asyncio.get_running_loop()
        outputs = {}
        for step in model.steps:
            batch = await loop.run_in_executor(self._turns, self._networks[step], batch)
            outputs[step.output] = batch
        return outputs

    async def close(self) -> None:
        self._turns.shutdown(cancel_futures=True)
