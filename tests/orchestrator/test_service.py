"""`parkpet serve` and `parkpet triton` as real processes."""

import asyncio
import base64
import json
import subprocess
import sys
import time
import urllib.error
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from parkpet.imaging.decoding import Choices, Limits
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.method.manifest import Repository
from parkpet.orchestrator.client import Client
from parkpet.orchestrator.pipeline import Pipeline
from parkpet.orchestrator.stopwatch import Stopwatch
from parkpet.training.phantom.disease import Condition
from parkpet.training.phantom.simulate import encode
from parkpet.v1 import reader_pb2 as pb
from parkpet.v1.reader_pb2_grpc import ReaderServiceStub
from tests import forms, processes, scans
from tests.processes import fetch


@pytest.fixture(scope="module")
def payloads(msa_scan):
    others = (Condition.HEALTHY, Condition.IPD, Condition.PSP)
    return [encode(msa_scan), *(encode(scans.subject(c, n).scan()) for n, c in enumerate(others))]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with processes.serve(tmp_path_factory.mktemp("serve"), "--max-upload-mib", "48") as server:
        yield server


@pytest.fixture
def client(server):
    with Client(server.address) as client:
        yield client


def agrees_under_concurrent_calls(client, reader, payloads):
    expected = [reader.read(payload).reading for payload in payloads]
    with ThreadPoolExecutor(8) as pool:
        for response, alone in zip(pool.map(client.read, payloads * 2), expected * 2, strict=True):
            reading = response.reading
            assert (reading.outcome, reading.pattern) == (alone.outcome, alone.pattern)
            assert scans.numbers(reading) == pytest.approx(scans.numbers(alone), abs=1e-3)


def test_grpc_agrees_with_python_under_concurrent_calls(client, reader, payloads):
    agrees_under_concurrent_calls(client, reader, payloads)


def test_grpcurl_reads_a_scan_through_reflection(server, payloads):
    method = "parkpet.v1.ReaderService/ReadScan"
    command = [processes.program("grpcurl"), "-plaintext", "-d", "@", server.address, method]

    def call(payload):
        request = json.dumps({"scan": base64.b64encode(payload).decode()})
        return subprocess.run(command, input=request, capture_output=True, text=True, timeout=60)

    assert json.loads(call(payloads[0]).stdout)["reading"]["pattern"] == "PATTERN_MSA"
    assert '"reason": "UNKNOWN_FORMAT"' in call(b"not a scan").stderr


@pytest.mark.parametrize("service", ["", "parkpet.v1.ReaderService"])
def test_health_is_serving(server, service):
    with grpc.insecure_channel(server.address) as channel:
        request = health_pb2.HealthCheckRequest(service=service)
        answer = health_pb2_grpc.HealthStub(channel).Check(request, timeout=10)
    assert answer.status == health_pb2.HealthCheckResponse.SERVING


def test_maps_fit_a_client_with_default_settings(server, payloads):
    with grpc.insecure_channel(server.address) as channel:
        request = pb.ReadScanRequest(scan=payloads[0], options={"include_maps": True})
        assert ReaderServiceStub(channel).ReadScan(request, timeout=60).maps.residual_mni


def test_model_info_is_the_manifest(client):
    info, manifest = client.model_info(), Repository.open("reference").manifest
    assert (info.model.digest, info.gate_threshold) == (manifest.digest, manifest.thresholds.gate)
    assert info.trained_on["gate"].real == 0 < info.trained_on["gate"].simulated


def test_a_large_study_is_streamed_and_reads_the_same(server, client, reader, msa_scan):
    study = forms.nifti(scans.on_scanner_grid(msa_scan, shape=(256, 256, 148)))
    uploads = 'parkpet_request_seconds_count{method="UploadScan",status="OK"}'
    before = server.metric(uploads)
    streamed, local = (r.read(study, request_id="r").reading for r in (client, reader))
    assert (streamed.request_id, streamed.input_sha256) == ("r", local.input_sha256)
    assert scans.numbers(streamed) == pytest.approx(scans.numbers(local), abs=1e-3)
    assert server.metric(uploads) == before + 1


def test_an_upload_past_the_limit_is_refused(client):
    with pytest.raises(Refusal) as caught:
        client.read(bytes(60 << 20))
    assert caught.value.reason is Reason.TOO_LARGE


def test_left_and_right_can_be_stated_in_a_request(client, msa_scan):
    ambiguous = forms.nifti(
        forms.reordered(msa_scan, (0, 1, 2), (1, -1, 1)), sform_code=0, qform_code=0
    )
    with pytest.raises(Refusal) as caught:
        client.read(ambiguous)
    assert caught.value.reason is Reason.AMBIGUOUS_ORIENTATION
    for stored_as, side in (("radiological", -1), ("neurological", 1)):
        response = client.read(ambiguous, stored_as=stored_as, maps=True)
        assert side * scans.lowest_point_mm(response)[0] > 15


def test_no_patient_detail_reaches_a_log_a_metric_or_an_error(server, client, msa_scan):
    marked = {"PatientName": "MARKER", "PatientID": "MARKER", "SeriesDescription": "MARKER"}
    reading = client.read(forms.dicom(msa_scan, **marked), request_id="x").reading
    with pytest.raises(Refusal) as caught:
        client.read(forms.dicom(msa_scan, Modality="MR", **marked), request_id="MARKER")
    metrics = fetch(f"http://{server.metrics}/metrics")
    assert "MARKER" not in f"{reading}{caught.value}{metrics}{server.log.read_text()}"
    assert 'parkpet_refusals_total{reason="NOT_PET"} 1.0' in metrics


def test_prometheus_scrapes_a_histogram_for_each_stage(server, client, payloads, tmp_path):
    client.read(payloads[0])
    job = {"job_name": "parkpet", "scrape_interval": "1s"}
    job["static_configs"] = [{"targets": [server.metrics]}]
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    address = processes.free_address()
    command = [
        processes.program("prometheus"),
        f"--config.file={tmp_path / 'prometheus.yml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address={address}",
    ]
    query = urllib.parse.quote("histogram_quantile(0.5, parkpet_stage_seconds_bucket) > 0")

    def medians():
        try:
            return json.loads(fetch(f"http://{address}/api/v1/query?query={query}"))["data"][
                "result"
            ]
        except urllib.error.URLError:
            return None

    with processes.running(command, tmp_path / "prometheus.log"):
        stages = {series["metric"]["stage"] for series in processes.eventually(medians)}
    assert stages == {"decode", "register", "prepare", "gate", "dmi", "metaad", "encode"}


def test_a_taken_port_is_an_error(server):
    result = processes.parkpet("serve", "--models", "reference", "--listen", server.address)
    assert result.returncode == 1
    assert f"Cannot listen on {server.address}" in result.stderr


def test_the_event_loop_does_almost_none_of_a_readings_work(payloads):
    async def shares():
        pipeline = await Pipeline.open(Repository.open("reference"), None, Limits())
        await pipeline.warm_up()
        on_loop, in_all = time.thread_time(), time.process_time()
        await pipeline.read(payloads[0], Choices(), Stopwatch())
        await pipeline.answer(payloads[0], pb.ReadOptions(include_maps=True), Stopwatch())
        on_loop, in_all = time.thread_time() - on_loop, time.process_time() - in_all
        await pipeline.close()
        return on_loop / in_all

    assert asyncio.run(shares()) < 0.05


def test_a_reading_opens_no_socket_imports_no_torch_and_leaves_no_telemetry(payloads, tmp_path):
    (tmp_path / "scan.nii.gz").write_bytes(payloads[0])
    (tmp_path / "home").mkdir()
    script = """
import os, sys
def guard(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "os.fork", "urllib.Request"):
        os._exit(7)
sys.addaudithook(guard)
from parkpet.orchestrator.local import LocalReader
with LocalReader("reference") as reader:
    reader.read("scan.nii.gz")
assert "torch" not in sys.modules and os.environ["OPENVINO_TELEMETRY_OPTOUT"] == "1"
"""
    environment = {"HOME": str(tmp_path / "home")}
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert result.returncode == 0
    assert not [path for path in (tmp_path / "home").rglob("*") if path.is_file()]
