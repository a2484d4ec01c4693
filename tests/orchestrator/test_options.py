"""What a request may add to a plain reading: in process, and through real gRPC and Triton."""

import hashlib
import math
import shutil
from dataclasses import replace
from unittest.mock import Mock

import grpc
import numpy as np
import pytest
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status
from scipy.special import expit

from parkpet.imaging.decoding import decode
from parkpet.imaging.refusal import Reason, Refusal
from parkpet.imaging.tracer import Tracer
from parkpet.method.clinical import Clinical
from parkpet.method.diagnosis import Diagnosis
from parkpet.method.errors import ParkpetError
from parkpet.method.fusion import Fusion
from parkpet.method.manifest import FUSION, SALIENCY, Repository
from parkpet.orchestrator.client import Client, ServerError
from parkpet.orchestrator.engines import embedded
from parkpet.orchestrator.local import LocalReader
from parkpet.orchestrator.outputs.files import files
from parkpet.orchestrator.stopwatch import STAGES
from parkpet.training.phantom.disease import Condition, Disease
from parkpet.training.phantom.head import ellipsoid
from parkpet.training.phantom.simulate import encode
from parkpet.v1 import reader_pb2 as pb
from parkpet.v1.reader_pb2_grpc import ReaderServiceStub
from tests import forms, processes, scans
from tests.orchestrator import repositories
from tests.orchestrator.test_service import agrees_under_concurrent_calls
from tests.processes import fetch

CLINICAL = Clinical(age=58, sex="M", symptom_years=1.5, hoehn_yahr=4)
OUTPUTS = {"maps": True, "native_maps": True, "saliency": True, "report": True, "dicom": True}


def three(indices):
    return [indices.ipd, indices.msa, indices.psp]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return repositories.with_pd_classifier(tmp_path_factory.mktemp("options") / "models")


@pytest.fixture(scope="module")
def triton(models):
    with processes.triton(models.parent, models) as triton:
        yield triton


@pytest.fixture(scope="module")
def server(models, triton):
    with processes.serve(models.parent, "--triton", triton.address, models=models) as server:
        yield server


@pytest.fixture(scope="module")
def client(server):
    with Client(server.address) as client:
        yield client


@pytest.fixture(scope="module")
def stub(server):
    """With a client's default message size."""
    with grpc.insecure_channel(server.address) as channel:
        yield ReaderServiceStub(channel)


@pytest.fixture(scope="module")
def msa(msa_scan):
    return encode(msa_scan)


@pytest.fixture(scope="module")
def healthy():
    return encode(scans.subject().scan())


@pytest.fixture(scope="module")
def plain(reader, msa):
    return reader.read(msa)


def failure(call, request):
    with pytest.raises(grpc.RpcError) as caught:
        call(request, timeout=60)
    info = ErrorInfo()
    rpc_status.from_call(caught.value).details[0].Unpack(info)
    return caught.value.code(), caught.value.details(), info


def test_a_plain_reading_makes_no_output_and_is_small(plain):
    assert set(plain.stage_seconds) == set(STAGES)
    assert not list(files(plain))
    assert not any(map(plain.reading.HasField, ("fused", "pd", "follow_up")))
    assert plain.ByteSize() < 10_000


def test_a_reading_gives_its_spread_and_its_cutoffs(reader, plain):
    members = np.array([three(member) for member in plain.reading.members])
    assert three(plain.reading.spread) == pytest.approx(members.std(axis=0))
    assert plain.reading.cutoffs == reader.model_info().cutoffs


def test_triton_agrees_with_python_under_concurrent_calls(client, reader, triton, msa, healthy):
    others = [
        encode(scans.subject(c, n).scan()) for n, c in ((1, Condition.IPD), (2, Condition.PSP))
    ]
    agrees_under_concurrent_calls(client, reader, [msa, healthy, *others])
    assert "Traceback" not in triton.log.read_text()


def test_a_triton_with_other_models_is_not_used(triton):
    with pytest.raises(ParkpetError, match="serves other models"):
        LocalReader("reference", triton.address)


def test_strict_cutoffs_apply_to_one_request(client, msa):
    strict, usual = client.read(msa, strict=True).reading, client.read(msa).reading
    assert (strict.strict_cutoffs, usual.strict_cutoffs) == (True, False)
    assert three(strict.cutoffs) == [max(cutoff, 0.8) for cutoff in three(usual.cutoffs)]
    assert strict.cutoffs == client.model_info().strict_cutoffs != usual.cutoffs


def test_every_output_is_the_same_in_process_and_through_triton(reader, client, msa_scan, healthy):
    options = OUTPUTS | {"clinical": CLINICAL, "prior": healthy}
    local, remote = (r.read(forms.dicom(msa_scan), **options) for r in (reader, client))
    ours, theirs = dict(files(local)), dict(files(remote))
    assert set(ours) == set(theirs) > {"report.html", "dicom/residual.dcm", "saliency.nii.gz"}
    maps = [name for name in ours if name.endswith(".nii.gz")]
    assert len(maps) == 12
    for name in maps:
        expected, actual = (decode(each[name]).volume.data for each in (ours, theirs))
        np.testing.assert_allclose(actual, expected, atol=2e-3 * np.abs(expected).max())
    assert three(remote.reading.fused) == pytest.approx(three(local.reading.fused), abs=1e-3)
    assert remote.reading.follow_up.regions == local.reading.follow_up.regions
    assert remote.maps.saliency_mni == remote.maps.saliency_msa_mni != remote.maps.saliency_psp_mni


def test_a_closed_gate_runs_neither_saliency_nor_the_fusion(client, healthy):
    response = client.read(healthy, saliency=True, clinical=CLINICAL)
    assert not {"saliency", "fusion"} & set(response.stage_seconds)
    assert not response.HasField("maps")
    assert not response.reading.HasField("fused")


def test_saliency_is_loaded_only_when_it_is_asked_for(msa, tmp_path):
    models = shutil.copytree(Repository.open("reference").folder, tmp_path / "models")
    (models / SALIENCY.file).unlink()
    with LocalReader(models) as reader:
        assert reader.read(msa).reading.pattern == pb.PATTERN_MSA
        with pytest.raises(ParkpetError, match="is missing"):
            reader.read(msa, saliency=True)


def test_saliency_that_failed_to_compile_is_tried_again(msa, monkeypatch):
    with LocalReader("reference") as reader:
        with monkeypatch.context() as patch:
            patch.setattr(embedded, "CpuNetwork", Mock(side_effect=MemoryError))
            with pytest.raises(MemoryError):
                reader.read(msa, saliency=True)
        assert "saliency" in reader.read(msa, saliency=True).stage_seconds


def test_the_pd_classifier_gets_the_residual_as_its_second_channel(client, healthy):
    reading = client.read(healthy).reading
    assert reading.pd.probability == pytest.approx(expit(reading.anomaly.lma), abs=1e-5)
    assert reading.pd.threshold == repositories.PD_THRESHOLD


def test_clinical_features_are_fused_and_leave_the_result_alone(client, msa, plain):
    reading = client.read(msa, clinical=CLINICAL).reading
    fusion = Fusion(Repository.open("reference").file(FUSION).read_bytes())
    (expected,) = fusion(np.array([three(reading.indices)]), [CLINICAL])
    assert three(reading.fused) == pytest.approx(expected)
    assert reading.fused_pattern == 1 + expected.argmax()
    assert (reading.outcome, reading.pattern) == (plain.reading.outcome, plain.reading.pattern)
    assert not client.read(msa, clinical=Clinical()).reading.HasField("fused")
    assert client.read(msa, clinical=Clinical(updrs3=0)).reading.HasField("fused")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"clinical": {"age": 1957}}, "age"),
        ({"clinical": {"updrs3": math.nan}}, "updrs3"),
        ({"clinical": {"sex": 1957}}, "sex"),
        ({"tracer": 1957}, "tracer"),
    ],
)
def test_a_bad_option_is_named_and_not_quoted(server, stub, msa, options, named):
    code, message, info = failure(stub.ReadScan, pb.ReadScanRequest(scan=msa, options=options))
    assert (code, info.reason) == (grpc.StatusCode.INVALID_ARGUMENT, "INVALID_OPTION")
    assert named in message
    assert "1957" not in message
    assert "ERROR" not in server.log.read_text()


def test_outputs_past_a_default_message_are_streamed(server, stub, msa_scan):
    study = forms.nifti(scans.on_scanner_grid(msa_scan, (0, 0, 0), (180, 200, 150), (1.1,) * 3))
    requests = [
        pb.StreamScanRequest(chunk=study, options={"include_native_maps": True}),
    ]
    first, *parts = stub.StreamScan(iter(requests), timeout=120)
    assert first.reading.pattern == pb.PATTERN_MSA
    assert sum(len(part.chunk) for part in parts) > 4 << 20
    residual = b"".join(part.chunk for part in parts if part.file == "residual.nii.gz")
    assert decode(residual).volume.data.shape == (180, 200, 150)

    abandoned = stub.StreamScan(iter(requests), timeout=120)
    next(abandoned)
    abandoned.cancel()
    metrics = f"http://{server.metrics}/metrics"
    processes.eventually(lambda: "parkpet_requests_in_flight 0.0" in fetch(metrics), 10)
    assert "ERROR" not in server.log.read_text()


def test_a_prior_can_be_uploaded_and_its_refusal_says_so(stub, client, msa, healthy):
    halves = [{"prior_chunk": healthy[:999]}, {"chunk": msa, "prior_chunk": healthy[999:]}]
    reading = stub.UploadScan((pb.UploadScanRequest(**h) for h in halves), timeout=60).reading
    assert reading.follow_up.prior_sha256 == hashlib.sha256(healthy).hexdigest()

    _, message, info = failure(stub.ReadScan, pb.ReadScanRequest(scan=msa, prior=b"text"))
    assert (info.reason, dict(info.metadata)) == ("UNKNOWN_FORMAT", {"scan": "prior"})
    assert message.startswith("The prior scan")
    for scan, prior, of_prior in ((msa, b"text", True), (msa, b"", True), (b"text", msa, False)):
        with pytest.raises(Refusal) as caught:
            client.read(scan, prior=prior, native_maps=True)
        assert (caught.value.reason, caught.value.of_prior) == (Reason.UNKNOWN_FORMAT, of_prior)


def test_a_cft_scan_takes_the_reverse_cycle(reader, client, msa):
    person = replace(scans.subject(), disease=Disease(Condition.HEALTHY, 1, 0, 0))
    cft = encode(person.scan(Tracer.CFT, 1 - 0.6 * ellipsoid((-27, -4, 3), 13)))
    response = client.read(cft, tracer="cft", clinical=CLINICAL, **OUTPUTS)
    reading = response.reading
    assert (reading.outcome, reading.tracer) == (pb.OUTCOME_RESIDUAL_ONLY, pb.TRACER_CFT)
    assert not any(map(reading.HasField, ("gate", "indices", "pd", "fused")))
    assert all(region.HasField("ratio") and not region.HasField("z") for region in reading.regions)
    assert np.linalg.norm(scans.lowest_point_mm(response) - (-27, -4, 3)) < 12
    assert not response.maps.synthetic_cft
    assert decode(response.maps.synthetic_fdg).volume.data.max() < 2
    local = reader.read(cft, tracer="cft").reading
    assert local.anomaly.lma == pytest.approx(reading.anomaly.lma, abs=1e-3)
    for scan, tracer in ((cft, "fdg"), (msa, "cft")):
        with pytest.raises(Refusal):
            reader.read(scan, tracer=tracer)


def test_a_first_format_repository_reads_with_ratios_alone(msa, plain, tmp_path):
    caveats = {"started_from": "base", "gaps": ("CFT scans",), "not_validated": (Diagnosis.PSP,)}
    models = repositories.first_format(tmp_path / "models", **caveats)
    with processes.serve(tmp_path, models=models) as server, Client(server.address) as client:
        reading, info = client.read(msa, clinical=CLINICAL).reading, client.model_info()
        with pytest.raises(ServerError, match="parkpet export OLD_DIR --out NEW_DIR") as caught:
            client.read(msa, saliency=True)
    assert caught.value.code is grpc.StatusCode.FAILED_PRECONDITION
    assert not info.has_saliency
    assert [r.ratio for r in reading.regions] == [r.ratio for r in plain.reading.regions]
    assert not any(region.HasField("z") for region in reading.regions)
    assert not reading.HasField("fused")
    assert not reading.model.HasField("normals")
    assert (reading.model.not_validated, reading.model.gaps) == (["PSP"], ["CFT scans"])
    assert all(words in reading.model.notice for words in ("base", "CFT scans", "PSP"))
