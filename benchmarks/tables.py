"""Results as Markdown, ready for the docs."""

from collections.abc import Mapping, Sequence


def print_table(title: str, rows: Sequence[Mapping[str, object]]) -> None:
    headings = list(dict.fromkeys(key for row in rows for key in row))
    print(f"\n### {title}\n\n| {' | '.join(headings).replace('_', ' ')} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(_format_cell(row.get(key, '')) for key in headings)} |", flush=True)


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"
    return str(value)
