"""The order of severities, and the recommended action for each fault and severity."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

type Severity = Literal["ok", "inconclusive", "watch", "alert", "danger"]
type FindingSeverity = Literal["watch", "alert", "danger"]

# In ascending order.
SEVERITIES: tuple[Severity, ...] = get_args(Severity.__value__)


class Actions(NamedTuple):
    watch: str
    alert: str
    danger: str


_BEARING_ACTIONS = Actions(
    "check the lubrication, and measure again within two weeks",
    "plan to replace the bearing at the next stop, and measure weekly until then",
    "replace the bearing as soon as possible, and measure daily until then",
)
_UNIDENTIFIED_ACTIONS = Actions(
    "measure again within two weeks, and compare",
    "inspect the machine at the next stop, and measure weekly until then",
    "stop and inspect the machine as soon as possible",
)
ACTIONS = {
    **dict.fromkeys(("inner", "outer", "ball", "cage", "bearing"), _BEARING_ACTIONS),
    "impacts": Actions(
        "check the lubrication and the sensor's mounting, and measure again within two weeks",
        "inspect the bearing, and look for loose or rubbing parts, at the next stop",
        "stop as soon as possible, and inspect the bearing and any loose or rubbing parts",
    ),
    "broadband": Actions(
        "check the lubrication, and measure again within two weeks",
        "lubricate the bearing, check a pump's suction for cavitation, and measure again",
        "check the lubrication and a pump's suction now; if the level stays, replace the bearing",
    ),
    "unbalance": Actions(
        "look for deposits or wear on the rotor, and measure again within two weeks",
        "clean and balance the rotor at the next stop",
        "stop as soon as possible, look for lost or cracked rotor parts, and balance the rotor",
    ),
    "misalignment": Actions(
        "inspect the coupling, and measure again within two weeks",
        "align the shafts and check for soft foot at the next stop",
        "stop as soon as possible, inspect the coupling, and align the shafts",
    ),
    "looseness": Actions(
        "check the mounting bolts, and measure again within two weeks",
        "tighten the mounting bolts, and check the bearing fits at the next stop",
        "stop as soon as possible, and check the bolts, the foundation and the bearing fits",
    ),
    "vane_pass": Actions(
        "check the operating point, and measure again within two weeks",
        "check the flow for restrictions, and inspect the impeller at the next stop",
        "correct the flow or stop as soon as possible, and inspect the impeller and its clearance",
    ),
    "electrical": Actions(
        "check the phase balance, and measure again within two weeks",
        "check the phase balance, and test the stator and the air gap at the next stop",
        "stop as soon as possible, and test the supply, the stator and the air gap",
    ),
    "tooth": Actions(
        "check the oil for debris, and measure again within two weeks",
        "inspect the gear's teeth at the next stop, and check the oil for debris",
        "stop as soon as possible, and inspect the gear's teeth",
    ),
    "gear_wear": Actions(
        "check the oil for debris, and measure again within two weeks",
        "check the lubrication, and inspect the tooth flanks and the backlash at the next stop",
        "reduce the load or stop as soon as possible, and inspect the tooth flanks",
    ),
    "belt": Actions(
        "check the belt's tension, and measure again within two weeks",
        "inspect the belt and the pulleys at the next stop, and replace a worn belt",
        "stop as soon as possible, replace the belt, and align the pulleys",
    ),
    "rotor_bar": Actions(
        "measure again under full load within two weeks",
        "confirm with a motor current spectrum, avoid frequent starts, and plan a rotor repair",
        "avoid further starts, and repair or replace the rotor as soon as possible",
    ),
    "oil_whirl": Actions(
        "check the oil's temperature and pressure, and measure again within two weeks",
        "check the oil's viscosity and the bearing's load, and its clearance at the next stop",
        "change the speed or stop as soon as possible, and inspect the journal bearing",
    ),
    "misfire": Actions(
        "check the cylinder's exhaust temperature, and measure again at the baseline's load",
        "test the cylinder's injector or ignition, and its compression, at the next stop",
        "reduce the load or stop as soon as possible, and test the injector and the compression",
    ),
    "injection_timing": Actions(
        "measure again at the baseline's load and temperature within two weeks",
        "check the injector, and set the injection timing at the next stop",
        "reduce the load or stop as soon as possible, and set the injection timing",
    ),
    "valve_clearance": Actions(
        "measure again at the baseline's temperature within two weeks",
        "measure and set the valve clearance at the next stop",
        "stop as soon as possible, and inspect the valve, its seat and its clearance",
    ),
    "high_vibration": Actions(
        "identify the source of the dominant peaks, and measure again within two weeks",
        "identify the source of the dominant peaks, and correct it at the next stop",
        "reduce the load or stop as soon as possible, and identify the source of the peaks",
    ),
}


def get_action(fault: str, severity: FindingSeverity) -> str:
    action: str = getattr(ACTIONS.get(fault, _UNIDENTIFIED_ACTIONS), severity)
    return action


def get_worst_severity[S: Severity](severities: Iterable[S]) -> S:
    return max(severities, key=SEVERITIES.index)
