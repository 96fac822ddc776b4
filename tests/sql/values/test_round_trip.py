import subprocess
import sys
import time
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from sql_samples import COLUMNS

from minispark.sql import types as t
from minispark.sql.ddl import parse_schema, parse_type
from minispark.sql.values.arrow_types import from_arrow_type, to_arrow_type
from minispark.sql.values.from_arrow import array_to_python, arrow_to_rows
from minispark.sql.values.to_arrow import from_rows, results_to_arrow


@pytest.fixture(params=["UTC", "America/New_York"])
def zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield request.param
    time.tzset()


@pytest.mark.parametrize("text", COLUMNS)
def test_values_come_back_whole_and_in_slices(text, zone):
    kind, values = parse_type(text), COLUMNS[text] * 5
    _, (array,) = from_rows([(value,) for value in values], t.StructType().add("a", kind))
    array.validate(full=True)
    assert array.type == to_arrow_type(kind)
    assert from_arrow_type(array.type) == kind
    assert array == results_to_arrow(values, kind)
    for start in range(len(values) + 1):
        assert array_to_python(array[start:], kind) == values[start:]
    assert array_to_python(pa.chunked_array([array[:1], array[1:]]), kind) == values


def test_naive_times_are_local(zone):
    noon = datetime(2024, 7, 1, 12)
    _, (array,) = from_rows([noon, noon.replace(tzinfo=UTC)], t.TimestampType())
    assert [value.hour for value in array.to_pylist()] == [12 if zone == "UTC" else 16, 12]


def test_rows_may_repeat_a_name_or_have_no_fields():
    schema, arrays = from_rows([(1, 2)], parse_schema("a int, a int"))
    assert repr(arrow_to_rows(arrays, schema, 1)) == "[Row(a=1, a=2)]"
    assert arrow_to_rows([], t.StructType(), 2) == [(), ()]


def test_a_date_that_python_cannot_hold_is_an_error():
    beyond = pa.array([date.max.toordinal()], pa.int32()).view(pa.date32())
    with pytest.raises(ValueError, match="1 to 9999"):
        array_to_python(beyond, t.DateType())


def test_neither_pandas_nor_arrows_compute_module_is_loaded():
    code = """if True:
        import sys
        from sql_samples import COLUMNS
        from minispark.sql.ddl import parse_schema
        from minispark.sql.values import from_arrow, to_arrow
        for text, values in COLUMNS.items():
            schema, arrays = to_arrow.from_rows([(v,) for v in values], parse_schema("a " + text))
            from_arrow.arrow_to_rows(arrays, schema, len(values))
        print({"pandas", "pyarrow.compute"} & {*sys.modules})
    """
    command = [sys.executable, "-c", f"import sys; sys.path[:] = {sys.path}\n{code}"]
    assert subprocess.check_output(command, text=True) == "set()\n"
