"""Ten times capacity for a minute, as `parkpet loadtest` sees it."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import reading
from benchmarks.service import servers
from benchmarks.service.figure import Figure, counted
from tests import processes

SCAN = reading.SCANS[0]


def overload(folder: Path, scale: float) -> Iterator[Figure]:
    scan = folder / "scan.nii.gz"
    scan.write_bytes(reading.payload(*SCAN))
    with servers.serve(folder / "serve.log", processes.free_address()) as server:

        def load(kind: str, amount: float, seconds: float) -> dict[str, Any]:
            options = [kind, amount, "--seconds", seconds * scale, "--json"]
            result = processes.parkpet("loadtest", scan, "--server", server.address, *options)
            if result.returncode:
                raise RuntimeError(result.stderr)
            return json.loads(result.stdout)

        unloaded_ms = load("--concurrency", 1, 6)["p50_ms"]
        limit = int(servers.metric(server, "parkpet_requests_limit"))
        levels = sorted({math.ceil(limit * share) for share in (0.5, 0.75, 1)})
        peak = max(load("--concurrency", level, 8)["scans_per_second"] for level in levels)
        flood = load("--rate", 10 * peak, 60)

    yield Figure("Scan", f"{' '.join(SCAN)}, {scan.stat().st_size / 1e6:.1f} MB")
    yield Figure("Unloaded latency, p50", f"{unloaded_ms:.0f} ms")
    yield Figure("Peak throughput", f"{peak:.2f} a second")
    kept = flood["scans_per_second"] / peak
    yield Figure(
        f"Throughput at {flood['rate']:.0f} calls a second for {60 * scale:g} s",
        f"{flood['scans_per_second']:.2f} a second, {kept:.0%} of the peak",
        "over 90%",
        kept > 0.9,
    )
    tester = flood["tester"]
    statuses = flood["statuses"] | ({"not sent": tester["not_sent"]} if tester["not_sent"] else {})
    is_clean = set(statuses) == {"OK", "RESOURCE_EXHAUSTED"}
    yield Figure("Statuses", counted(statuses), "no error but RESOURCE_EXHAUSTED", is_clean)
    times = [flood[f"{name}_ms"] / unloaded_ms for name in ("p50", "p99", "max")]
    yield Figure(
        "Accepted calls against unloaded: p50, p99, slowest",
        ", ".join(f"{time:.1f}×" for time in times),
        "within 5×",
        max(times) <= 5,
    )
    if refused := flood["errors"].get("RESOURCE_EXHAUSTED"):
        yield Figure("Time to be turned away, p50", f"{refused['p50_ms']:.0f} ms")
    yield Figure("The tester's own CPU, on the same machine", f"{tester['cpu_cores']:.2f} cores")
