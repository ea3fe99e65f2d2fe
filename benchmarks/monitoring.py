"""Monitoring, model-free diagnosis and speed estimation on real recordings."""

import numpy as np

from trials import bearings, life, speeds, unseen
from trials.monitoring import (
    SPEED_RIGS,
    measure_interpolated_flag_rates,
    measure_normalized_flag_rates,
    run_to_failure,
)


def main() -> None:
    results = run_to_failure()
    alarms = [index for index, health in results.items() if health.alarm]
    alarm_fraction = np.mean([results[index].alarm for index in range(alarms[0], 982)])
    print(f"IMS: first alarm at {alarms[0]} ({results[alarms[0]].reason})")
    print(f"  active for {alarm_fraction:.1%} of the remaining snapshots")
    print("  highest score before 521:", round(max(results[i].score for i in range(300, 521)), 2))
    print("  not scored:", {i: h.status for i, h in results.items() if np.isnan(h.score)})
    for name in "gearbox", "hit":
        for length in 1024, 2048, 4096, 8192:
            faulty, healthy = measure_normalized_flag_rates(name, length)
            print(f"{name}, windows of {length}: flags {faulty:.1%} faulty, {healthy:.1%} healthy")
    for rig in SPEED_RIGS:
        healthy, faulty = measure_interpolated_flag_rates(rig)
        print(f"{rig}, between speeds: flags {faulty:.1%} faulty, {healthy:.1%} healthy")
    for error in 0, -0.04, 0.04:
        print(
            f"CWRU bearings, rpm off by {error:+.0%}:", dict(bearings.diagnose_cwru_bearings(error))
        )
    print("CWRU race faults detected, steady and warped:", bearings.diagnose_warped_cwru())
    print("HIT bearings:", dict(bearings.diagnose_hit_bearings()))
    for span in (0, 399), (540, 700):
        print(f"IMS bearings {span}:", dict(bearings.diagnose_ims_bearings(*span)))
    print("Rotor:", dict(bearings.assess_rotor_runs()))
    print("Unseen rigs, default thresholds:", dict(unseen.evaluate_defaults()))
    outcomes, thresholds = unseen.evaluate_leaving_one_rig_out()
    print("Unseen rigs, leaving one out:", dict(outcomes), *thresholds.items(), sep="\n  ")
    for name, outcomes in unseen.count_race_faults_by_configuration().items():
        print(f"Race faults, bearing configuration {name}:", dict(outcomes))
    for fs in 1000, 2000:
        print(f"Race faults at {fs} Hz:", dict(unseen.assess_resampled_race_faults(fs)))
    for index, findings in bearings.assess_ims_bearings().items():
        print(f"IMS {index}:", *(f"{f.fault} at {f.part}, {f.amplitude:.3f} g" for f in findings))
    for step in 1, -1:
        errors = speeds.compute_car_errors(step)
        print(f"Car: median error {np.median(errors):.2%}, {np.mean(errors < 0.02):.1%} within 2 %")
    print(
        "Flat series with no estimate:",
        {
            autocorrelation: life.measure_no_estimate_rate(autocorrelation)
            for autocorrelation in (0, 0.5, 0.8)
        },
    )
    for shape in life.SHAPES:
        print(
            f"Simulated, {shape}:",
            *(life.score_simulated_trends(shape, noise) for noise in (0.03, 0.1, 0.25)),
        )
    for run, score in life.score_held_out_runs().items():
        print(f"RUL, leaving out {run}:", score)


if __name__ == "__main__":
    main()
