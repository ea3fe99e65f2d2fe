"""The invariants of docs/survey.md, over seeded random sequences of events."""

import shutil
from datetime import date, timedelta

import numpy as np
import pytest

import judder
from judder.diagnostics import Diagnostic
from judder.monitoring.health import Health
from judder.surveys.measurements import Measurement, classify_measurement
from judder.surveys.state_reducer import StateReducer
from tests.surveys.plants import Pump, query, set_file_age

FINDING = {"part": "b", "fault": "outer", "amplitude": 1.0, "unit": "g", "severity": "alert"}
HEALTHY = Health("ok", 0.5, "within the baseline")
# The edits of a healthy recording's row and fields.
RECORDING_KINDS = {
    "healthy": ({}, {}),
    "fault": ({}, {"findings": [FINDING]}),
    "zone D": ({"zone": "D"}, {}),
    "deviation": ({}, {"health": Health("ok", 3, "higher")}),
    "doubt": ({}, {"diagnostics": (Diagnostic("speed_contradicted", ""),)}),
    "no speed": ({"rpm": None}, {}),
    "low gain": ({}, {"gain": 0.2, "health": Health("ok", 0.5, "lower", changed=True)}),
    "dead channel": ({"sensor_fault": "flat"}, {}),
    "dead sensor": ({"sensor_fault": "flat", "usable": 0}, {"health": None}),
    "stop": ({"standing": 1}, {"health": None}),
    "error": ({"error": "unreadable"}, {"health": None}),
}


def create_measurement(kind, index):
    columns, fields = RECORDING_KINDS[kind]
    row = dict.fromkeys(("error", "sensor_fault", "claimed_time", "standing"))
    row |= {"id": index, "zone": "A", "rpm": 1480, "usable": 1} | columns
    measurement = Measurement(row, **{"health": HEALTHY} | fields)
    classify_measurement(measurement, None)
    return measurement


@pytest.mark.parametrize("is_route", [False, True])
def test_reducer_keeps_invariants(is_route):
    rng = np.random.default_rng(0)
    cleared_count = 0
    for _ in range(300):
        kinds = rng.choice([*RECORDING_KINDS, *["healthy"] * 6], 40).tolist()
        reducer = StateReducer(is_route=is_route)
        running_kinds = []
        for index, kind in enumerate(kinds):
            had_alarm = reducer.debouncer.alarm
            status = reducer.apply_measurement(measurement := create_measurement(kind, index))
            if measurement.condition == "running":
                running_kinds.append(kind)
            if had_alarm and not reducer.debouncer.alarm:
                assert running_kinds[-2:] == ["healthy"] * 2
                cleared_count += 1
            if kind in ("doubt", "no speed", "low gain"):
                assert status in ("alarm", "inconclusive")
            if kind == "zone D" or (kind == "fault" and is_route):
                assert status == "alarm"
            if reducer.debouncer.alarm:
                assert "None" not in reducer.describe_alarm()["reason"] != ""
        for index in range(10):
            status = reducer.apply_measurement(create_measurement("healthy", 40 + index))
        assert status == "ok"
    assert cleared_count > 100


class FailingPump:
    """Applies events to a pump in alarm. None of them is a newer healthy recording."""

    def __init__(self, directory):
        self.pump = Pump(directory)
        self.day = 30
        self.file_count = 0
        self.late_days = list(range(8, 30))
        for day in range(8):
            self.write_file(day)
        judder.survey(directory)
        self.add_fault()
        self.add_fault()

    def write_file(self, day, name=None, **options):
        self.file_count += 1
        self.last_path = self.pump.record(day, name, **options)
        set_file_age(self.last_path, 7200 - self.file_count)

    def add_fault(self, name=None, **options):
        self.day += 1
        self.write_file(self.day, name, **{"outer": 0.3} | options)

    def add_late_healthy_files(self):
        for _ in range(3):
            self.write_file(self.late_days.pop())

    def reset_clock(self):
        self.add_fault(f"{date(2000, 1, 1) + timedelta(self.day - 30)}.wav")

    def set_clock_ahead(self):
        self.add_fault(f"{date.today() + timedelta(180 + self.day)}.wav")

    def stop_machine(self):
        self.add_fault(outer=0, gain=1e-3)

    def add_low_gain_files(self):
        for _ in range(3):
            self.add_fault(outer=0, gain=0.2)

    def add_flat_channel_files(self):
        for _ in range(3):
            self.add_fault(outer=0, gain=[0, 1])

    def update_modification_times(self):
        for path in self.pump.directory.iterdir():
            set_file_age(path)

    def copy_latest_file(self):
        if self.last_path.exists():
            set_file_age(shutil.copy(self.last_path, self.pump.directory / "latest.wav"))

    def delete_files(self):
        for path in self.pump.directory.iterdir():
            path.unlink()

    def run_with_edit(self, old, new):
        self.pump.replace_text(old, new)
        assert judder.survey(self.pump.directory.parent)[0].status == "alarm"
        self.pump.replace_text(new, old)

    def run_with_wrong_pattern(self):
        self.run_with_edit("pump/*", "pmup/*")

    def run_with_wrong_key(self):
        self.run_with_edit("rpm", "rmp")

    def run_with_other_name(self):
        self.run_with_edit('"pump"', '"P-1"')


EVENTS = (
    FailingPump.add_fault,
    FailingPump.add_late_healthy_files,
    FailingPump.reset_clock,
    FailingPump.set_clock_ahead,
    FailingPump.stop_machine,
    FailingPump.add_low_gain_files,
    FailingPump.add_flat_channel_files,
    FailingPump.update_modification_times,
    FailingPump.copy_latest_file,
    FailingPump.delete_files,
    FailingPump.run_with_wrong_pattern,
    FailingPump.run_with_wrong_key,
    FailingPump.run_with_other_name,
)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 24))]
)
def test_survey_keeps_alarm_baseline_and_history(tmp_path, seed):
    plant = FailingPump(tmp_path)
    assert judder.survey(tmp_path)[0].alarm
    expected_model = query(tmp_path, "SELECT model FROM baselines")
    for event in np.random.default_rng(seed).choice(EVENTS, 7):
        event(plant)
        (state,) = judder.survey(tmp_path)
        assert (state.status, "it has ended" in state.reason) == ("alarm", False), event.__name__
        assert query(tmp_path, "SELECT model FROM baselines") == expected_model
        statement = "SELECT count(*) FROM recordings WHERE status != 'copy' AND NOT excluded"
        assert query(tmp_path, statement) == [(plant.file_count,)]
