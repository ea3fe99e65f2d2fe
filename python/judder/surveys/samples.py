"""Recordings as the NPZ archives that the store holds."""

import io
import json

import numpy as np

from judder.recording import Recording, Role

# A baseline uses at most this many samples of a recording, summed over its channels.
MAX_BASELINE_SAMPLES = 1 << 19


def pack_baseline_samples(recording: Recording) -> bytes:
    return pack_samples(recording, MAX_BASELINE_SAMPLES // len(recording.data))


def pack_samples(recording: Recording, max_length: int | None = None) -> bytes:
    rpm = np.array([] if recording.rpm is None else recording.rpm, np.float32)
    buffer = io.BytesIO()
    np.savez(
        buffer,
        data=recording.data[:, :max_length].clip(-1e38, 1e38).astype(np.float32),
        rpm=rpm[:max_length] if rpm.ndim else rpm,
        about=json.dumps(
            [recording.fs, recording.channels, recording.units, recording.roles, recording.unscaled]
        ),
    )
    return buffer.getvalue()


def unpack_samples(packed: bytes) -> Recording:
    with np.load(io.BytesIO(packed)) as archive:
        data = archive["data"]
        rpm = archive["rpm"]
        fs, channels, units, *rest = json.loads(str(archive["about"]))
    # Format 1 stored only vibration channels.
    default_roles: list[Role] = ["vibration"] * len(data)
    roles, is_unscaled = rest or (default_roles, False)
    speed = rpm if rpm.size else None
    return Recording(data, fs, channels, units, roles=roles, rpm=speed, unscaled=is_unscaled)
