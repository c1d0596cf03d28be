"""How a result prints, becomes a frame and plots."""

import html
import importlib.util
from abc import ABC, abstractmethod
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

_MAX_ROWS, _MAX_CELL = 24, 60


def plain_text(value: Any, longest: int = _MAX_CELL) -> str:
    """A value on one short line, with control characters spelled out."""
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e9 else f"{value:.4g}"
    text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))
    return text if len(text) <= longest else text[: longest - 3] + "..."


def plot_text(value: Any, longest: int = 40) -> str:
    """As `plain_text`, and safe from matplotlib's reading of `$...$` as mathematics."""
    return plain_text(value, longest).replace("$", r"\$")


def make_frame(columns: dict[str, Any], backend: str | None) -> Any:
    backend = backend or ("pandas" if importlib.util.find_spec("pandas") else "polars")
    if backend not in ("pandas", "polars"):
        raise ValueError(f'backend must be "pandas" or "polars", not {backend!r}.')
    if importlib.util.find_spec(backend) is None:
        raise ImportError(f"This needs a DataFrame library, such as {backend}: install it.")
    library: Any = importlib.import_module(backend)
    columns = {
        name: values.tolist() if getattr(values, "dtype", None) == np.dtype(object) else values
        for name, values in columns.items()
    }
    return nw.from_dict(columns, backend=library).to_native()


class Result(ABC):
    """Prints as a table, in a terminal and in a notebook."""

    @abstractmethod
    def _title(self) -> str: ...

    @abstractmethod
    def _columns(self) -> dict[str, Any]: ...

    @abstractmethod
    def _draw(self, ax: Any, **options: Any) -> None: ...

    def _notes(self) -> list[str]:
        return []

    def _figure_height(self) -> float:
        return 4.0

    def to_frame(self, backend: str | None = None) -> Any:
        """The table as a DataFrame.

        Parameters
        ----------
        backend : "pandas", "polars" or None, default=None
            None is pandas, if it is installed.

        Returns
        -------
        frame : DataFrame
            All the rows.
        """
        return make_frame(self._columns(), backend)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the result, with matplotlib.

        Parameters
        ----------
        ax : Axes, default=None
            Where to draw. None is a new figure.
        **options : dict
            For matplotlib, such as `color`, and any that the result's class describes.

        Returns
        -------
        ax : Axes
            What was drawn on.
        """
        if ax is None:
            if importlib.util.find_spec("matplotlib") is None:
                raise ImportError('plot() needs matplotlib: install it, or the "plot" extra.')
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=(7, self._figure_height()), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
        self._draw(ax, **options)
        return ax

    def _cells(self) -> list[list[str]]:
        """The header and the rows; of a long table, those at either end."""
        columns = self._columns()
        n_rows, half = len(next(iter(columns.values()))), _MAX_ROWS // 2
        shown = (
            range(n_rows) if n_rows <= _MAX_ROWS else [*range(half), *range(n_rows - half, n_rows)]
        )
        rows = [[plain_text(values[row]) for values in columns.values()] for row in shown]
        if n_rows > _MAX_ROWS:
            rows.insert(half, ["..."] * len(columns))
        return [[*map(plain_text, columns)], *rows]

    def __repr__(self) -> str:
        cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = [
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths, strict=True)])
            for row in cells
        ]
        return "\n".join([self._title(), *lines, *self._notes()])

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return (
                "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"
            )

        header, *body = self._cells()
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._notes())
        # The two classes keep a notebook from typesetting a `$` in the user's text.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(self._title())}</b></p>'
            f"<table><thead>{row(header, 'th')}</thead>"
            f"<tbody>{''.join(row(cells, 'td') for cells in body)}</tbody></table>{notes}</div>"
        )
