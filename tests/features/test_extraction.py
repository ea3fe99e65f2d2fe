import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import judder
from judder.datasets import SKF_6205, simulate_bearing
from tests.reference import statistics as reference

FS = 12_000
TIMES = np.arange(FS) / FS


def generate_noise(shape):
    return np.random.default_rng(0).normal(size=shape)


def extract_table(*arguments, **options):
    return np.stack(list(judder.extract_features(*arguments, **options).values()), axis=-1)


@pytest.mark.parametrize("length", [16, 17, 255, 2048, 10_007])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_features_match_numpy_and_scipy(length, dtype):
    signal = (5 + generate_noise(length) ** 3).astype(dtype)
    actual = {name: value[0] for name, value in judder.extract_features(signal, FS).items()}
    expected = reference.extract_features(signal.astype(float), FS)
    assert actual.keys() - expected.keys() == {"dominant_frequency", "dominant_amplitude"}
    assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=5e-5, abs=1e-6)
    levels = judder.indicators(signal, FS)
    for name in "rms", "peak", "crest_factor", "kurtosis":
        assert actual[name] == pytest.approx(getattr(levels, name), rel=1e-12)


def test_order_amplitudes_follow_each_row_speed_between_bins():
    rpm = np.linspace(1500, 3000, 23)
    phases = 2 * np.pi * rpm[:, None] / 60 * TIMES
    features = judder.extract_features(2 * np.sin(phases) + 0.5 * np.sin(3 * phases), FS, rpm=rpm)
    np.testing.assert_allclose(features["dominant_frequency"], rpm / 60, atol=0.01)
    for name, expected in {"dominant_amplitude": 2, "amplitude_1x": 2, "amplitude_3x": 0.5}.items():
        np.testing.assert_allclose(features[name], expected, rtol=1e-3)
    assert features["amplitude_2x"].max() < 1e-3


@pytest.mark.parametrize("fault", ["inner", "outer", "ball", "cage"])
def test_fault_amplitude_is_the_modulation_amplitude_despite_slip(fault):
    frequency = 0.99 * SKF_6205.fault_frequencies(1797)[fault]
    signal = (1 + 0.4 * np.sin(2 * np.pi * frequency * TIMES)) * np.sin(2 * np.pi * 3500 * TIMES)
    features = judder.extract_features(signal, FS, rpm=1797, bearing=SKF_6205)
    amplitudes = {name: features[f"{name}_amplitude_1"][0] for name in SKF_6205.sideband_orders}
    assert amplitudes.pop(fault) == pytest.approx(0.4, rel=0.01)
    assert max(amplitudes.values()) < 0.01


def test_signal_ends_are_not_impacts_in_the_envelope():
    signal = 100 * np.sin(2 * np.pi * 31 * TIMES[:2048]) + generate_noise(2048)
    assert judder.extract_features(signal, FS)["envelope_kurtosis"] < 4


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_invalid_row_is_nan_and_leaves_the_others_unchanged(value):
    batch = generate_noise((4, 2048))
    options = {"unit": "g", "rpm": 1797, "bearing": SKF_6205}
    expected = extract_table(batch, FS, **options)
    assert np.isfinite(expected).all()
    batch[2, -1] = value
    expected[2] = np.nan
    np.testing.assert_allclose(extract_table(batch, FS, **options), expected, rtol=1e-12)


def test_invalid_row_speed_affects_only_its_amplitudes():
    features = judder.extract_features(generate_noise((3, 2048)), FS, rpm=[np.nan, 1800, 0])
    assert np.isnan(features["amplitude_1x"]).tolist() == [True, False, True]
    assert np.isfinite(features["rms"]).all()


def test_square_batch_takes_one_speed_per_row():
    batch, rpm = generate_noise((64, 64)), np.linspace(600, 6000, 64)
    expected = extract_table(batch[-1], 1000, rpm=6000)[0]
    np.testing.assert_array_equal(extract_table(batch, 1000, rpm=rpm)[-1], expected)


def test_constant_has_only_a_mean():
    values = extract_table(np.full(2048, 0.1), FS, unit="g", rpm=1797, bearing=SKF_6205)[0]
    assert values[0] == 0.1
    assert not values[1:].any()


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_features_scale_with_the_signal(scale):
    signal = generate_noise(999)
    ratios = extract_table(scale * signal, FS) / extract_table(signal, FS)
    powers = np.log(ratios) / np.log(scale)
    np.testing.assert_allclose(powers, powers.round(), atol=1e-7)


def test_recording_supplies_rate_units_and_speed():
    batch = generate_noise((2, FS))
    speeds = np.where(TIMES < 0.1, np.nan, 1800)
    recording = judder.Recording(batch, FS, units=["g", "mm/s"], rpm=speeds)
    for index, unit in enumerate(recording.units):
        expected = extract_table(batch[index], FS, unit=unit, rpm=1800)[0]
        np.testing.assert_allclose(extract_table(recording)[index], expected)
        assert expected[-1] == judder.indicators(batch[index], FS, unit=unit).velocity_rms


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"fs": None}, "missing_sample_rate"),
        ({"bearing": SKF_6205}, "missing_argument"),
        ({"rpm": [1, 2]}, "invalid_shape"),
        ({"rpm": -1}, "out_of_range"),
        ({"unit": "V"}, "unknown_unit"),
    ],
)
def test_invalid_option_has_a_code(options, code):
    with pytest.raises(judder.InputError) as error:
        judder.extract_features(generate_noise((3, 2048)), **{"fs": FS} | options)
    assert error.value.code == code


def test_transformer_names_its_columns_and_works_in_a_pipeline():
    faults = ["inner", "outer"]
    signals = [simulate_bearing(fault, n_samples=20 * 4096, rpm=1797) for fault in faults]
    windows, labels = np.reshape(signals, (40, 4096)), np.repeat(faults, 20)
    extractor = judder.FeatureExtractor(FS, unit="g", rpm=1797, bearing=SKF_6205)
    expected = judder.extract_features(windows, FS, unit="g", rpm=1700, bearing=SKF_6205)
    assert extractor.get_feature_names_out().tolist() == list(expected)
    actual = extractor.transform(windows, rpm=np.full(40, 1700))
    np.testing.assert_array_equal(actual.T, list(expected.values()))
    pipeline = make_pipeline(clone(extractor), StandardScaler(), LogisticRegression())
    assert pipeline.fit(windows[::2], labels[::2]).score(windows[1::2], labels[1::2]) == 1
