"""The service in docs/streaming.md, against a mosquitto broker on a loopback port."""

import json
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta

import pytest
from paho.mqtt import publish

import judder
from judder.datasets import simulate_pump
from judder.errors import StoreError
from tests.surveys.plants import CONFIGURATION
from tests.test_docs import ROOT, find_code_blocks

HOST = "127.0.0.1"
TIMEOUT = 120
FIRST_START = datetime(2026, 1, 1, 6, tzinfo=UTC)
STOP_MACHINE = "stop the service"
# The keys that the example's payload has.
PAYLOAD_KEYS = json.loads(find_code_blocks(ROOT / "docs/streaming.md", "json")[0]).keys()


class StopServiceError(Exception):
    """Ends `run_service`, which otherwise runs forever."""


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Broker:
    def __init__(self, port, log_path):
        self.port = port
        self.log_path = log_path

    def count_log_entries(self, text):
        return self.log_path.read_text().count(text)

    def submit_payloads(self, payloads):
        messages = [("vibration/pump", payload, 1, False) for payload in payloads]
        publish.multiple(messages, HOST, self.port)


@pytest.fixture
def broker(tmp_path):
    if not (executable := shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")):
        pytest.skip("mosquitto is not installed")
    with socket.create_server((HOST, 0)) as server:
        broker = Broker(server.getsockname()[1], tmp_path / "mosquitto.log")
    configuration_path = tmp_path / "mosquitto.conf"
    configuration_path.write_text(
        f"listener {broker.port} {HOST}\nallow_anonymous true\nlog_dest stderr\nlog_type all\n"
    )
    with (
        broker.log_path.open("w") as log,
        subprocess.Popen([executable, "-c", configuration_path], stderr=log) as process,
    ):
        try:
            wait_until(lambda: broker.count_log_entries(" running") or process.poll() is not None)
            assert process.poll() is None, broker.log_path.read_text()
            yield broker
        finally:
            process.terminate()


@pytest.fixture
def plant(tmp_path):
    (directory := tmp_path / "plant").mkdir()
    configuration = CONFIGURATION.partition("files =")[0].format(name="pump")
    (directory / "pump.toml").write_text(f'{configuration}[points.de_h]\nbearing = "drive_end"\n')
    return directory


@pytest.fixture
def example(monkeypatch):
    """The page's namespace. A payload for `STOP_MACHINE` stops its service."""
    ingest_recording = judder.ingest_recording

    def ingest_or_stop(plant_directory, machine, recording, *, point):
        if machine == STOP_MACHINE:
            raise StopServiceError
        return ingest_recording(plant_directory, machine, recording, point=point)

    monkeypatch.setattr(judder, "ingest_recording", ingest_or_stop)
    namespace = {}
    exec("\n".join(find_code_blocks(ROOT / "docs/streaming.md", "python")), namespace)
    return namespace


def start_service(example, plant, broker):
    future = Future()

    def run_service():
        try:
            example["run_service"](plant, HOST, broker.port)
        except Exception as error:
            future.set_exception(error)

    subscription_count = broker.count_log_entries("Sending SUBACK")
    threading.Thread(target=run_service, daemon=True).start()
    wait_until(
        lambda: future.done() or broker.count_log_entries("Sending SUBACK") > subscription_count
    )
    return future


def create_payload(day, outer=0.0, **overrides):
    fields = {
        "machine": "pump",
        "point": "de_h",
        "start": (FIRST_START + timedelta(day)).isoformat(),
        "fs": 12_000,
        "samples": simulate_pump(outer=outer, seconds=1, rng=day).data[:1].round(5).tolist(),
    }
    assert fields.keys() == PAYLOAD_KEYS
    return json.dumps(fields | overrides).encode()


def list_statuses(plant):
    history = judder.machine_history(plant, "pump", point="de_h")
    return [recording["status"] for recording in history.recordings]


def test_service_survives_malformed_and_duplicate_messages(example, plant, broker):
    malformed = [
        b"",
        b"\xff\xfe not JSON",
        b"[1, 2]",
        b"[" * 100_000,
        create_payload(0)[:-100],
        create_payload(0, start="yesterday"),
        create_payload(0, fs=-1),
        create_payload(0, samples=[[1, 2], [3]]),
        create_payload(0, samples="text"),
        create_payload(0, machine="unknown"),
        create_payload(0, machine=["pump"]),
        create_payload(0, point="unknown"),
        create_payload(0, point={"a": 1}),
    ]
    valid = [create_payload(day, outer=0.3 * (day >= 3)) for day in range(5)]
    payloads = [*valid[:2], *malformed, *valid[1:], valid[0]]
    service = start_service(example, plant, broker)
    broker.submit_payloads([*payloads, create_payload(0, machine=STOP_MACHINE)])
    with pytest.raises(StopServiceError):
        service.result(TIMEOUT)
    assert {path.read_bytes() for path in (plant / "dead-letters").iterdir()} == set(malformed)
    statuses = list_statuses(plant)
    assert (len(statuses), statuses[-1]) == (len(valid), "alarm")
    (state,) = judder.survey(plant)
    assert [(finding.part, finding.fault) for finding in state.findings] == [("drive_end", "outer")]
    wait_until(lambda: broker.count_log_entries("PUBACK from judder-survey") == len(payloads))


@pytest.mark.parametrize("is_stored", [False, True])
def test_unacknowledged_message_is_redelivered_and_stored_once(
    example, plant, broker, monkeypatch, is_stored
):
    ingest_recording = judder.ingest_recording

    def raise_store_error(*arguments, **options):
        if is_stored:
            ingest_recording(*arguments, **options)
        raise StoreError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(judder, "ingest_recording", raise_store_error)
        service = start_service(example, plant, broker)
        broker.submit_payloads([create_payload(0)])
        with pytest.raises(StoreError):
            service.result(TIMEOUT)
    assert broker.count_log_entries("PUBACK from judder-survey") == 0

    broker.submit_payloads([create_payload(1), create_payload(0, machine=STOP_MACHINE)])
    with pytest.raises(StopServiceError):
        start_service(example, plant, broker).result(TIMEOUT)
    assert broker.count_log_entries("Sending PUBLISH to judder-survey (d1") >= 1
    assert len(list_statuses(plant)) == 2
    assert not (plant / "dead-letters").exists()


def test_dead_letter_is_ingested_after_the_configuration_is_corrected(example, plant):
    path = plant / "pump.toml"
    configuration = path.read_text()
    path.write_text(configuration.replace("rpm =", "rmp ="))
    example["store_payload"](plant, create_payload(0))
    (dead_letter_path,) = (plant / "dead-letters").iterdir()
    path.write_text(configuration)
    example["store_payload"](plant, dead_letter_path.read_bytes())
    assert len(list_statuses(plant)) == 1
