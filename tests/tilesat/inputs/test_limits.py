import gzip

import pandas as pd
import pytest

from support.sources import SAMPLES
from support.workbooks import workbook
from tilesat.hwprofiles.errors import InputError

WIDE = "m,k,n," + ",".join(f"c{at}" for at in range(4000)) + "\n"
PAST_A_LIMIT = {
    "line": ("m,k,n\n" + "1" * 1_000_001, "1,000,000 characters in one line"),
    "rows": ("m,k,n\n" + "1,2,3\n" * 1_000_001, "1,000,000 rows"),
    "rows that end in CR": ("m,k,n\r" + "1,2,3\r" * 1_000_001, "1,000,000 rows"),
    "cells": (WIDE + "1,2,3\n" * 5000, "4,996 rows of 4003 columns"),
    "columns": ("m,k,n" + ",x" * 20_000 + "\n1,2,3\n", "4,096 columns"),
    "columns of a joined file": ("m,k,n\n1,2,3\nm,k,n" + ",x" * 20_000, "4,096 columns"),
    "markdown": ("m|k|n\n-|-|-\n" + "1|2|3\n" * 1_000_000, "1,000,000 lines"),
    "json": ("[" + "{}," * 1_000_001 + "{}]", "objects or lists"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_text_past_a_limit_is_refused(limit, saved):
    content, message = PAST_A_LIMIT[limit]
    with pytest.raises(InputError, match=f"more than .*{message}, which is the limit"):
        saved(gzip.compress(content.encode(), compresslevel=1, mtime=0))


def test_the_limit_on_rows_binds_workbooks_and_parquet_but_not_logs(saved, monkeypatch):
    monkeypatch.setattr("tilesat.inputs.tables.MOST_ROWS", 3)
    for as_bytes in (
        lambda rows: workbook(shapes=[list("mkn"), *rows]),
        lambda rows: pd.DataFrame(rows, columns=list("mkn")).to_parquet(),
    ):
        assert len(saved(as_bytes([[1, 2, 3]] * 3)).rows) == 3
        with pytest.raises(InputError, match="more than 3 rows"):
            saved(as_bytes([[1, 2, 3]] * 4))
    assert len(saved((SAMPLES / "ascend_kernel_details.csv").read_bytes()).rows) > 3


def test_a_log_may_not_hold_ever_new_matmuls(saved, monkeypatch):
    monkeypatch.setattr("tilesat.inputs.logs.log_format.MOST_LOGGED_MATMULS", 3)
    with pytest.raises(InputError, match="more than 3 different matmuls"):
        saved((SAMPLES / "ascend_kernel_details.csv").read_bytes())


def test_an_endless_event_is_refused(saved):
    with pytest.raises(InputError, match="over the limit of 4,000,000 characters"):
        saved('{"traceEvents": [{"name": "' + "a" * 6_000_000 + '"}]}')
