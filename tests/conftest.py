import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

from parkpet.method.presets import PRESETS
from parkpet.orchestrator.local import LocalReader
from parkpet.training.run import train
from tests import scans
from tests.processes import missing, parkpet
from tests.tiny import QUIET, shrunk

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if "PARKPET_TEST_DATA" not in os.environ:
        missing("PARKPET_TEST_DATA is not set; docs/development.md lists the public scans")
    return Path(os.environ["PARKPET_TEST_DATA"])


@pytest.fixture(scope="session")
def reader():
    with LocalReader("reference") as reader:
        yield reader


@pytest.fixture(scope="session")
def msa_scan():
    """MSA that is worse on the left, so that a mirrored result differs."""
    return scans.lopsided_msa()


@pytest.fixture(scope="session")
def cohort_table(tmp_path_factory):
    """The fewest scans that train, picked from what `parkpet simulate` wrote."""
    folder = tmp_path_factory.mktemp("cohort")
    assert parkpet("simulate", folder, "--subjects", 120, "--seed", scans.SEED).returncode == 0
    header, *lines = (folder / "cohort.csv").read_text().splitlines()
    seen = Counter()
    kept = []
    for line in lines:
        _, _, diagnosis, tracer, *_ = line.split(",")
        seen[diagnosis, tracer] += 1
        if seen[diagnosis, tracer] <= (10 if diagnosis.isupper() and tracer == "fdg" else 4):
            kept.append(line)
    (folder / "least.csv").write_text("\n".join([header, *kept]))
    return folder / "least.csv"


@pytest.fixture(scope="session", params=PRESETS)
def finished_run(request, cohort_table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(cohort_table, folder, shrunk(PRESETS[request.param]), QUIET, device="cpu")
    return folder
