import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

from minispark import OutOfScope
from minispark.ml.labeled_point import LabeledPoint
from minispark.ml.matrices import DenseMatrix, Matrices
from minispark.ml.vectors import DenseVector, SparseVector, Vectors
from minispark.sql.values.inference import infer_schema

OURS = SimpleNamespace(
    Vectors=Vectors, DenseVector=DenseVector, SparseVector=SparseVector, DenseMatrix=DenseMatrix
)
# What PySpark prints for each expression, or the class of its error.
ANSWERS = {
    "d": "DenseVector([1.0, 0.0, -2.1235, 0.0])",
    "s": "SparseVector(4, {0: 3.0, 2: 0.5})",
    "str(d), str(s)": "('[1.0,0.0,-2.123456,0.0]', '(4,[0,2],[3.0,0.5])')",
    "1 - d * 2 + d / d[0]": "DenseVector([0.0, 1.0, 3.1235, 1.0])",
    "float(s.dot(s)), float(s.dot([1, 1, 2, 1])), bool(d.dot(s) == s.dot(d))": "(9.25, 4.0, True)",
    "s.dot(np.ones((4, 2))).tolist()": "[3.5, 3.5]",
    "float(s.squared_distance(Vectors.sparse(4, [1, 2], [1, 1])))": "10.25",
    "float(s.squared_distance(Vectors.zeros(4))), float(s.norm(1))": "(9.25, 3.5)",
    "list(map(float, s)), float(s[-2]), int(d.numNonzeros())": "([3.0, 0.0, 0.5, 0.0], 0.5, 2)",
    "s == Vectors.dense(3, 0, 0.5, 0), bool(s == d), d.size, d.shape": "(True, False, 4, (4,))",
    "len({s, Vectors.dense(s.toArray())})": "1",
    "np.array([d, d]).shape, np.array(s).shape": "((2, 4), (4,))",
    "Vectors.parse(str(s)) == s, Vectors.parse(' [ 1, 2]')": "(True, DenseVector([1.0, 2.0]))",
    "d.dot([1])": "AssertionError",
    "s[4]": "IndexError",
    "SparseVector(4, [2, 1], [1, 1])": "TypeError",
    "m, float(m[0, 1])": "(DenseMatrix(2, 2, [1.0, 2.0, 3.0, 4.0], False), 3.0)",
    "str(m)": repr("DenseMatrix([[1., 3.],\n             [2., 4.]])"),
    "m == DenseMatrix(2, 2, [1, 3, 2, 4], True)": "True",
    "repr(DenseMatrix(1, 17, range(17)))[55:68]": "'7.0, ..., 9.0'",
}


def answer(linalg, expression):
    names = {
        **vars(linalg),
        "np": np,
        "d": linalg.Vectors.dense([1, 0, -2.123456, 0]),
        "s": linalg.Vectors.sparse(4, {2: 0.5, 0: 3}),
        "m": linalg.DenseMatrix(2, 2, [1, 2, 3, 4]),
    }
    try:
        return repr(eval(expression, names))
    except Exception as error:
        return type(error).__name__


@pytest.mark.parametrize("expression", ANSWERS)
def test_answers(expression):
    assert answer(OURS, expression) == ANSWERS[expression]


@pytest.mark.full
def test_the_answers_are_pysparks():
    from pyspark.mllib import linalg

    theirs = {expression: answer(linalg, expression) for expression in ANSWERS}
    assert theirs == ANSWERS


@pytest.mark.parametrize(
    "features", [[1, 2], np.array([1, 2]), Vectors.sparse(2, [(1, 2), (0, 1)])]
)
def test_a_point_can_be_copied(features):
    point = LabeledPoint(1, features)
    for other in pickle.loads(pickle.dumps(point)), copy.deepcopy(point):
        assert repr(other) == repr(point)
        assert other.features == Vectors.dense(1, 2)


@pytest.mark.parametrize("engine", ["sc", "compiled"])
def test_vectors_serve_as_keys_and_values(engine, request):
    points = request.getfixturevalue(engine).range(6, numSlices=2)
    points = points.map(lambda i: LabeledPoint(i % 2, [i % 2, 1]))
    sums = points.map(lambda p: (p.features, p.features)).reduceByKey(lambda a, b: a + b)
    assert sorted(map(str, sums.values().collect())) == ["[0.0,3.0]", "[3.0,3.0]"]


def test_what_is_not_built_is_refused():
    with pytest.raises(OutOfScope, match="a column of DenseVector"):
        infer_schema([(Vectors.dense(1),)])
    with pytest.raises(OutOfScope, match="scipy"):
        Matrices.sparse(1, 1, [0, 0], [], [])


def test_an_index_must_lie_inside_the_vector():
    with pytest.raises(AssertionError, match="from 0 to 1"):
        SparseVector(2, {2: 1})
