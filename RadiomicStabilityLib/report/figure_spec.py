"""A report figure: its data, its plotting function, and its image files."""

from __future__ import annotations

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from RadiomicStabilityLib.report.palette import COLORS

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure as Canvas

SINGLE_COLUMN, DOUBLE_COLUMN = 85 / 25.4, 175 / 25.4
"""The widths of a journal's figures, in inches."""
MAX_HEIGHT = 230 / 25.4
"""In inches. It leaves room for a caption on an A4 page."""
MIN_FONT_SIZE = 7
PNG_DPI = 600

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={[color.lstrip('#') for color in COLORS]})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 8,
    "axes.titley": 1.0,  # An automatic position would measure every tick label again.
    "figure.labelsize": 8,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 8,
    "legend.fontsize": MIN_FONT_SIZE,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Embeds TrueType fonts, since journals reject Type 3.
    "svg.fonttype": "none",  # Text is not converted to paths, so the viewer's fonts apply.
    "svg.hashsalt": "RadiomicStability",
    "text.parse_math": False,
    "xtick.labelsize": MIN_FONT_SIZE,
    "ytick.labelsize": MIN_FONT_SIZE,
}
_VECTOR_DPI = 72
_RENDER_LOCK = threading.Lock()
"""rcParams and the warning filters are global. Two threads would restore each other's values."""
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class FigureSpec:
    """The specification of the image files figures/`name` and, from `data`, of `name`.csv.

    `draw` plots `data` into an empty matplotlib figure of `size` inches with constrained layout.
    The width is `SINGLE_COLUMN` or `DOUBLE_COLUMN`, and the height at most `MAX_HEIGHT`.
    """

    name: str
    title: str
    caption: str
    data: pd.DataFrame
    draw: Callable[[Canvas, pd.DataFrame], None]
    size: tuple[float, float] = (DOUBLE_COLUMN, 3.0)

    def build_canvas(self, canvas_class: type[Canvas] | None = None) -> Canvas:
        """Return the drawn matplotlib figure, which is not registered with pyplot."""
        with _apply_style():
            return self._draw_canvas(canvas_class)

    def render_svg(self) -> bytes:
        """Return the SVG, which is deterministic and ignores the user's matplotlib settings."""
        with _apply_style():
            return _encode_svg(self._draw_canvas())

    def render_files(self) -> dict[str, bytes]:
        """Return the SVG, the PDF and the PNG by file extension, all from one layout."""
        with _apply_style():
            canvas = self._draw_canvas()
            return {
                "svg": _encode_svg(canvas),
                "pdf": _encode_pdf(canvas),
                "png": _encode_png(canvas),
            }

    def _draw_canvas(self, canvas_class: type[Canvas] | None = None) -> Canvas:
        from matplotlib.backends.backend_svg import FigureCanvasSVG
        from matplotlib.figure import Figure

        width, height = self.size
        canvas = (canvas_class or Figure)(
            (width, min(height, MAX_HEIGHT)), dpi=_VECTOR_DPI, layout="constrained"
        )
        FigureCanvasSVG(canvas)
        self.draw(canvas, self.data)
        _format_log_labels(canvas)
        # savefig would draw the figure once more for each file, only to compute its layout.
        if layout := canvas.get_layout_engine():
            layout.execute(canvas)
        canvas.set_layout_engine("none")
        return canvas


@contextmanager
def _apply_style() -> Iterator[None]:
    import matplotlib

    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with _RENDER_LOCK, matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not")
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        yield


def _encode_svg(canvas: Canvas) -> bytes:
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    stream = io.StringIO()
    FigureCanvasSVG(canvas).print_svg(stream, metadata={"Date": None, "Creator": None})
    return _INVALID_XML_CHARACTERS.sub("\ufffd", stream.getvalue()).encode()


def _encode_pdf(canvas: Canvas) -> bytes:
    from matplotlib.backends.backend_pdf import FigureCanvasPdf

    stream = io.BytesIO()
    FigureCanvasPdf(canvas).print_pdf(stream, metadata={"CreationDate": None})
    return stream.getvalue()


def _encode_png(canvas: Canvas) -> bytes:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    stream = io.BytesIO()
    canvas.set_dpi(PNG_DPI)
    FigureCanvasAgg(canvas).print_png(stream)
    return stream.getvalue()


def _format_log_labels(canvas: Canvas) -> None:
    """Label logarithmic axes in plain text, because their default, mathtext, is disabled."""
    from matplotlib.ticker import LogFormatter

    for axes in canvas.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatter):
                axis.set_major_formatter("{x:g}")
            if isinstance(axis.get_minor_formatter(), LogFormatter):
                axis.set_minor_formatter("")
