import re
import sysconfig
from collections import Counter
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def example(script):
    """The words of each line that an example prints."""
    return lambda name, *args: [line.split() for line in script(f"examples/{name}.py", *args)]


@pytest.fixture
def file(tmp_path):
    def file(*lines, name="input.txt"):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return tmp_path / name

    return file


def test_make_run_counts_the_standard_library_in_the_compiled_lane(script):
    library, counts = Path(sysconfig.get_path("stdlib")), Counter()
    left_out = {"site-packages", "dist-packages", "test", "tests"}
    for top in (path for path in library.iterdir() if path.name not in left_out):
        for path in [top, *top.rglob("*")]:
            if path.suffix == ".py" and not left_out & set(path.relative_to(library).parts):
                counts.update(path.read_text("utf-8-sig", "replace").split())
    expected = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:20]

    *table, _, summary = script("examples/wordcount.py")

    assert [line.split() for line in table] == [[str(count), word] for word, count in expected]
    share = re.fullmatch(r"[\d.]+ MB in [\d.]+ s, .*; ([\d.]+)% of rows compiled", summary)[1]
    assert float(share) > 90


def test_wordcount_of_a_path(example, file):
    assert example("wordcount", file("b a", "", "c  b é"))[:-2] == [
        ["2", "b"], ["1", "a"], ["1", "c"], ["1", "é"],
    ]  # fmt: skip


def test_log_statistics(example, file):
    assert example("log_statistics")[1:] == [
        ["/home", "3", "0", "900.0", "1500"],
        ["/search", "2", "1", "2550.0", "5000"],
        ["/cart", "1", "1", "90.0", "90"],
    ]
    log = file("1,u,GET,/x,500,1", "", "2,u,GET,/x,404,4")
    assert example("log_statistics", log)[1:] == [["/x", "2", "1", "2.5", "4"]]


def test_sort(script, file, tmp_path):
    fruit = ["apple", "apple", "banana", "cherry", "fig", "pear", "quince"]
    assert script("examples/sort.py") == fruit
    lines = [str(n * 7919 % 1000) for n in range(3000)]
    assert script("examples/sort.py", file(*lines)) == sorted(lines)
    script("examples/sort.py", file(*lines), "out")
    saved = "".join(part.read_text() for part in sorted(tmp_path.glob("out/part-*")))
    assert saved.split() == sorted(lines)


def test_join(example, file):
    assert example("join") == [["CN", "450"], ["GB", "2050"], ["SE", "300"]]
    orders, customers = file("a,1", "b,2", "a,4", "z,8"), file("a,KE", "b,KE", name="customers")
    assert example("join", orders, customers) == [["KE", "7"]]


def test_top_pages(example, file):
    assert example("top_pages") == [["docs", "/docs/start", "2"], ["shop", "/shop/cups", "2"]]
    log = file("1,u,GET,/a/x,404,1", "", "2,u,GET,/a/y,200,4", "3,u,GET,/a/y,200,4")
    assert example("top_pages", log) == [["a", "/a/y", "1"]]


def test_pagerank(example, file):
    # Columns are the sources a, b, c and d; the ranks converge on the system's solution.
    links = np.array([[0, 0, 1, 0], [0.5, 0, 0, 0], [0.5, 1, 0, 1], [0, 0, 0, 0]])
    solution = np.linalg.solve(np.eye(4) - 0.85 * links, np.full(4, 0.15))
    ranks = {page: float(rank) for page, rank in example("pagerank")}
    assert list(ranks) == ["c", "a", "b", "d"]
    assert [ranks[page] for page in "abcd"] == pytest.approx(solution, abs=1e-3)
    assert example("pagerank", file("x y", "x y", "")) == [["y", "0.2775"], ["x", "0.1500"]]


def test_kmeans(example, file):
    assert example("kmeans") == [["0.000", "0.000"], ["5.000", "8.000"], ["10.000", "0.000"]]
    assert example("kmeans", file(1, 2, 3, 20, 30), 2) == [["2.000"], ["25.000"]]


def test_logistic_regression(example, file):
    (_, x, y), accuracy = example("logistic_regression")
    assert float(x) > -float(y) > 0
    assert accuracy == ["accuracy", "100.0%"]

    # Three of four labels are 1, so the best weight is the log of those odds.
    (_, weight), accuracy = example("logistic_regression", file("1 2", "1 2", "1 2", "-1 2"))
    assert 2 * float(weight) == pytest.approx(np.log(3), abs=1e-3)
    assert accuracy == ["accuracy", "75.0%"]


def test_word_histogram(script, file):
    assert script("examples/word_histogram.py") == [
        "be:2000 to:2000 not:1000 or:1000  (19000 bytes parsed)",
        "be:2000 to:2000 not:1000 or:1000 is:10  (210 bytes parsed)",
        "to:2005 be:2000 not:1000 or:1000 is:10  (45 bytes parsed)",
    ]
    assert script("examples/word_histogram.py", file("b a b")) == ["b:2 a:1  (6 bytes parsed)"]


def test_record_count(script, file):
    assert script("examples/record_count.py") == [
        "10000 records  (100000 bytes parsed)",
        "10100 records  (1000 bytes parsed)",
        "10100 records  (0 bytes parsed)",
    ]
    assert script("examples/record_count.py", file("a", "", "b")) == ["2 records  (5 bytes parsed)"]
