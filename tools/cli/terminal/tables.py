"""The table layout of the offline commands."""

from rich.table import Table


def create_table(first_title: str, *other_titles: str) -> Table:
    """Left-aligns the first column and the unit, and right-aligns the others."""
    table = Table(box=None, pad_edge=False)
    for title in (first_title, *other_titles):
        table.add_column(
            title, justify="left" if title in (first_title, "unit") else "right", overflow="fold"
        )
    return table
