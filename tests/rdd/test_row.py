import copy
import pickle
import sys

import cloudpickle
import pytest

from minispark.row import Row, row_type


def test_a_row_is_read_by_attribute_name_or_position():
    row = Row(name="Ann", age=7)
    assert (row.name, row["age"], row[0], row[-1], row[:1]) == ("Ann", 7, "Ann", 7, ("Ann",))
    assert row.__fields__ == ["name", "age"]
    assert "age" in row and 7 not in row
    assert repr(row) == "Row(name='Ann', age=7)"


def test_a_field_is_found_by_calling_getattr_itself():
    assert Row(value=1).__getattr__("value") == 1


def test_a_row_of_names_makes_rows():
    person = Row("name", "age")
    assert repr(person) == "<Row('name', 'age')>"
    assert "name" in person and not hasattr(person, "__fields__")
    assert person("Ann", 7).asDict() == {"name": "Ann", "age": 7}
    assert type(person("Ann", 7)) is row_type(("name", "age"))
    with pytest.raises(ValueError, match="2 fields, but got 3"):
        person(1, 2, 3)
    with pytest.raises(TypeError, match="no field names"):
        person.asDict()


def test_it_is_a_tuple_and_no_larger():
    row = Row(a=1, b=2)
    assert row == (1, 2) == Row(x=1, y=2) and hash(row) == hash((1, 2))
    assert sys.getsizeof(row) == sys.getsizeof((1, 2))


def test_fields_may_have_the_names_of_tuple_methods():
    row = Row(count=3, index=4, cls=5, asDict=6)
    assert (row.count, row.index, row.cls, row["asDict"]) == (3, 4, 5, 6)
    assert row.asDict()["count"] == 3


def test_mistakes_name_the_fields():
    row = Row(a=1)
    with pytest.raises(AttributeError, match="no field 'b'; its fields are 'a'"):
        _ = row.b
    for error in (KeyError, ValueError):
        with pytest.raises(error, match="no field 'b'"):
            row["b"]
    with pytest.raises(RuntimeError, match="read-only"):
        row.a = 2
    with pytest.raises(ValueError, match="not both"):
        Row(1, a=2)


def test_as_dict_can_go_deep():
    row = Row(a=[Row(b={"c": Row(d=1)})])
    assert row.asDict(recursive=True) == {"a": [{"b": {"c": {"d": 1}}}]}
    assert row.asDict()["a"][0].b["c"].d == 1


@pytest.mark.parametrize("dumps", [pickle.dumps, cloudpickle.dumps])
def test_a_pickle_holds_the_names_once(dumps):
    rows = [Row(identifier=n, colour="red") for n in range(100)]
    data = dumps([*rows, Row("a", "b")])
    assert data.count(b"identifier") == 1 and len(data) < 1600
    assert repr(pickle.loads(data)) == repr([*rows, Row("a", "b")])
    assert copy.deepcopy(rows)[5].identifier == 5


def test_a_subclass_keeps_its_methods():
    class Point(Row):
        def norm(self):
            return abs(self.x)

    assert Point(x=-2).norm() == 2
