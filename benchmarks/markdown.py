"""Formatting of results as the Markdown tables of the docs."""

import re
from pathlib import Path
from typing import Any

DOCS = Path(__file__).parents[1] / "docs"


def format_row(*cells: Any) -> str:
    texts = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    return f"| {' | '.join(texts)} |"


def format_header(*cells: Any) -> str:
    return f"{format_row(*cells)}\n{format_row('---', *['--:'] * (len(cells) - 1))}"


def print_row(*cells: Any) -> None:
    print(format_row(*cells), flush=True)


def print_header(*cells: Any) -> None:
    print(f"\n{format_header(*cells)}")


def write_speed_page(sections: dict[str, list[str]]) -> None:
    """Replace the text between each section's markers in docs/benchmarks.md."""
    page = DOCS / "benchmarks.md"
    text = page.read_text("utf-8")
    for name, lines in sections.items():
        before, _, after = re.split(
            rf"(?s)(?<=<!-- {name} -->\n)(.*?)(?=<!-- end -->)", text, maxsplit=1
        )
        text = before + "\n".join(lines) + "\n" + after
    page.write_text(text, "utf-8")
