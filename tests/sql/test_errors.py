import pickle

import pytest

from minispark import InputError, JobFailed, MinisparkError
from minispark.sql import errors


@pytest.mark.parametrize("name", errors.__all__)
def test_an_error_keeps_its_condition_through_a_pickle(name):
    made = getattr(errors, name)("no luck", errorClass="A.B", messageParameters={"x": "1"})
    error = pickle.loads(pickle.dumps(made))
    assert type(error).__name__ == name
    assert isinstance(error, MinisparkError)
    assert str(error) == error.getMessage() == "[A.B] no luck"
    assert error.getCondition() == error.getErrorClass() == "A.B"
    assert error.getMessageParameters() == {"x": "1"}


def test_the_engines_errors_fit_in():
    assert issubclass(InputError, errors.AnalysisException)
    assert issubclass(errors.NumberFormatException, JobFailed)
    assert JobFailed("no luck").getCondition() is None
    assert str(InputError("no file")) == "no file"
