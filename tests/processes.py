"""Real programs and servers on loopback."""

import importlib.util
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

PARKPET = [sys.executable, "-m", "parkpet.cli"]
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PARKPET_MODELS"} | {"COLUMNS": "400"}


def missing(why):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def parkpet(*arguments, **environment):
    command = [*PARKPET, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=ENVIRONMENT | environment
    )


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def eventually(check, timeout_s=90):
    deadline = time.monotonic() + timeout_s
    while not (result := check()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


@dataclass
class Server:
    process: subprocess.Popen
    log: Path

    def logged(self, pattern):
        def search():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(pattern, self.log.read_text())

        return eventually(search)[1]

    @property
    def address(self):
        return self.logged(r"(?:Serving on|Started GRPCInferenceService at) ([\d.:]+)")

    @property
    def metrics(self):
        return self.logged(r"Metrics at http://([\d.:]+)")


@contextmanager
def running(command, log):
    with (
        log.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=ENVIRONMENT) as process,
    ):
        try:
            yield Server(process, log)
        finally:
            process.terminate()


def serve(folder, *options, models="reference"):
    anywhere = ["--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0"]
    command = [*PARKPET, "serve", "--models", str(models), *anywhere, *options]
    return running(command, folder / "serve.log")


def triton(folder, models="reference"):
    if not importlib.util.find_spec("pytriton"):
        missing("nvidia-pytriton is not installed")
    command = [*PARKPET, "triton", "--models", str(models), "--listen", free_address()]
    return running(command, folder / "triton.log")
