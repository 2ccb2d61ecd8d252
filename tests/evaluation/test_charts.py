import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shelfrank.evaluation.charts import Series, build_chart


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=5), st.booleans())
def test_points_and_ticks_have_the_same_scale(integers, log_x):
    values = np.array(integers) / 1000
    chart = build_chart([Series("points", "", values, values)], "x", "y", log_x)
    [series] = chart.series
    for ticks, positions, size, transform in (
        (chart.x_ticks, series.x, chart.width, np.log10 if log_x else np.array),
        (chart.y_ticks, series.y, chart.height, np.array),
    ):
        assert 2 <= len(ticks) <= 8 and all(0 < position < size for position in positions)
        tick_values = transform([float(tick.label.replace(",", "")) for tick in ticks])
        line = np.polyfit(tick_values, [tick.position for tick in ticks], 1)
        assert positions == pytest.approx(np.polyval(line, transform(values)), abs=0.5)
