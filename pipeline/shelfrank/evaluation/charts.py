"""The geometry of the report's charts. The macro in `chart.svg.jinja` renders a `Chart`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

PLOT_WIDTH, PLOT_HEIGHT = 340, 200  # in SVG user units
MAX_TICK_INTERVALS = 5
PADDING_FRACTION = 0.05

type Coordinates = Sequence[float] | np.ndarray


@dataclass(frozen=True)
class Series:
    """Points in data coordinates."""

    mark: Literal["line", "area", "points"]  # an area is filled to y = 0
    style: str  # a CSS class
    x: Coordinates
    y: Coordinates
    labels: Sequence[str] = ()  # one short text inside each of the points


class Tick(NamedTuple):
    position: float
    label: str


@dataclass(frozen=True)
class Chart:
    """Series and ticks in SVG coordinates, with the origin at the top left of the plot area."""

    x_title: str
    y_title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    series: list[Series]
    width: int = PLOT_WIDTH
    height: int = PLOT_HEIGHT


def build_chart(series: list[Series], x_title: str, y_title: str, log_x: bool = False) -> Chart:
    """Scale `series` to the plot area. With `log_x`, every x must be positive."""
    series = [_close_area(item) if item.mark == "area" else item for item in series]
    x_values = [np.log10(item.x) if log_x else np.asarray(item.x, float) for item in series]
    x_range = _compute_range(np.concatenate(x_values))
    y_range = _compute_range(np.concatenate([item.y for item in series]))

    def scale_x(values: Coordinates) -> list[float]:
        return np.interp(values, x_range, (0, PLOT_WIDTH)).round(1).tolist()

    def scale_y(values: Coordinates) -> list[float]:
        return np.interp(values, y_range, (PLOT_HEIGHT, 0)).round(1).tolist()

    x_ticks = _select_log_ticks(*x_range) if log_x else _select_ticks(*x_range)
    y_ticks = _select_ticks(*y_range)
    return Chart(
        x_title,
        y_title,
        _label_ticks(scale_x(np.log10(x_ticks) if log_x else x_ticks), x_ticks),
        _label_ticks(scale_y(y_ticks), y_ticks),
        [
            Series(item.mark, item.style, scale_x(x), scale_y(item.y), item.labels)
            for item, x in zip(series, x_values, strict=True)
        ],
    )


def _close_area(series: Series) -> Series:
    x, y = np.r_[series.x[0], series.x, series.x[-1]], np.r_[0, series.y, 0]
    return Series(series.mark, series.style, x, y)


def _compute_range(values: np.ndarray) -> tuple[float, float]:
    low, high = float(values.min()), float(values.max())
    padding = PADDING_FRACTION * (high - low or abs(high) or 1)
    return low - padding, high + padding


def _select_ticks(low: float, high: float) -> np.ndarray:
    """Return the multiples in the range of a step that is 1, 2 or 5 times a power of ten."""
    min_step = (high - low) / (MAX_TICK_INTERVALS + 1)
    steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(min_step))
    step = steps[steps >= min_step][0]
    return np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step + 0.0


def _select_log_ticks(low: float, high: float) -> np.ndarray:
    """Return tick values for a range of base-10 logarithms."""
    if high - low < 1:
        return _select_ticks(10**low, 10**high)
    powers = 10 ** np.arange(np.floor(low), np.ceil(high) + 1)
    ticks = np.outer(powers, [1, 2, 5] if high - low < 2.5 else [1]).ravel()
    return ticks[(ticks >= 10**low) & (ticks <= 10**high)]


def _label_ticks(positions: list[float], values: np.ndarray) -> list[Tick]:
    return [Tick(p, f"{value:,.8g}") for p, value in zip(positions, values, strict=True)]
