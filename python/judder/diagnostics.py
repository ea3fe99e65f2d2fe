"""Machine-readable warnings about a result. docs/diagnostics.md lists the codes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from judder.results import Result


@dataclass(frozen=True)
class Diagnostic(Result):
    """A warning or note on how a result was obtained, or on what could not be checked.

    Attributes
    ----------
    code : str
        Stable identifier of the cause, such as ``"too_few_revolutions"``. Branch on this.
    message : str
        Explanation for a person, with the remedy. Its wording may change between versions.
    channel : str or None
        Name of the channel concerned, if it is about one channel.
    part : str or None
        Name of the shaft or bearing concerned, if it is about one part.
    """

    code: str
    message: str
    channel: str | None = None
    part: str | None = None

    def with_prefix(self, prefix: str, **fields: Any) -> Self:
        """Return a copy whose message starts with ``prefix``, such as a file or channel name."""
        return replace(self, message=f"{prefix}: {self.message}", **fields)


def get_messages(diagnostics: Iterable[Diagnostic]) -> tuple[str, ...]:
    return tuple(diagnostic.message for diagnostic in diagnostics)


class ResultWithRemarks(Result):
    """A result with a ``diagnostics`` field, whose messages are its ``remarks``."""

    diagnostics: tuple[Diagnostic, ...]

    @property
    def remarks(self) -> tuple[str, ...]:
        """The messages of ``diagnostics``."""
        return get_messages(self.diagnostics)

    def as_dict(self) -> dict[str, Any]:
        return super().as_dict() | {"remarks": list(self.remarks)}
