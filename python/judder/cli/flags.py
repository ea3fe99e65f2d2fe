"""Replacement of the backticked parameter names in library messages with command-line flags."""

import re
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from typer.core import TyperCommand

# Library parameters that are set by an option of another name, if the command has that option.
_OPTION_NAMES = {
    "bearing": "machine",
    "n_elements": "elements",
    "n_folds": "folds",
    "n_modes": "modes",
    "window_length": "window",
}
# JSON keys whose values are messages. Other strings, such as paths and labels, are the user's data.
_MESSAGE_KEYS = frozenset(
    {
        "baseline_remarks",
        "caveat",
        "doubts",
        "error",
        "headline",
        "message",
        "notes",
        "quality",
        "reason",
        "remarks",
    }
)
_PARAMETER_PATTERN = re.compile(r"`(?P<name>\w+)(?:=(?P<value>[^`]+))?`")

_active_flags: ContextVar[Mapping[str, str]] = ContextVar("flags", default=MappingProxyType({}))


class FlagMappingCommand(TyperCommand):
    """A command whose flags `replace_parameter_names` uses while it runs."""

    def invoke(self, ctx: Any) -> Any:
        spellings = (spelling for parameter in self.params for spelling in parameter.opts)
        with _active_flags.set(_map_parameters_to_flags(spellings)):
            return super().invoke(ctx)


def replace_parameter_names(message: str) -> str:
    """Replace each backticked parameter name that is a flag of the running command."""
    flags = _active_flags.get()

    def format_flag(match: re.Match[str]) -> str:
        flag = flags.get(match["name"])
        if flag is None:
            return match[0]
        return flag if match["value"] is None else f"{flag} {match['value']}"

    return _PARAMETER_PATTERN.sub(format_flag, message)


def replace_parameter_names_in_json(value: Any, *, is_message: bool = False) -> Any:
    """Apply `replace_parameter_names` to the messages in a JSON value, at any depth."""
    match value:
        case str() if is_message:
            return replace_parameter_names(value)
        case dict():
            return {
                key: replace_parameter_names_in_json(item, is_message=key in _MESSAGE_KEYS)
                for key, item in value.items()
            }
        case list() | tuple():
            return [replace_parameter_names_in_json(item, is_message=is_message) for item in value]
    return value


def _map_parameters_to_flags(spellings: Iterable[str]) -> dict[str, str]:
    flags = {flag[2:].replace("-", "_"): flag for flag in spellings if flag.startswith("--")}
    renamed = {name: flags[option] for name, option in _OPTION_NAMES.items() if option in flags}
    return renamed | flags
