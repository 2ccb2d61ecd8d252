"""Building tasks from small in-memory tables."""

import numpy as np
import pandas as pd

from shelfrank.tables.columns import Table
from shelfrank.titles.settings import TitleSettings
from shelfrank.titles.task import build_task


def create_task(columns, *overrides, positive=None, needs_test=False):
    settings = TitleSettings.load(None, ["data.language=none", *overrides])
    table = Table(pd.DataFrame(columns), "file", headers=settings.columns.model_dump())
    return build_task(table, "label", positive, settings, needs_test)


def create_columns(row_count, **columns):
    titles = [f"t{index}" for index in range(row_count)]
    return {"title": titles, "label": np.arange(row_count) % 2, **columns}
