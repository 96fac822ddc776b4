"""The expected texts are what PySpark 4.3 printed."""

from minispark.sql.display import table_html, table_text

NAMES = ["名\n<", "b"]
ROWS = [["漢字é😀", None], ["a\nb\tc\\ <b>&\"'/ long long", "1"], ["ｱ\uff21가한", "22222"]]


def test_wide_characters_and_escapes():
    assert table_text(NAMES, ROWS, 20, False, False, 20) == (
        "+--------------------+-----+\n"
        "|               名\\n<|    b|\n"
        "+--------------------+-----+\n"
        "|             漢字é😀| NULL|\n"
        "|a\\nb\\tc\\ <b>&\"'/ ...|    1|\n"
        "|             ｱ\uff21가한|22222|\n"
        "+--------------------+-----+\n"
    )


def test_short_limits():
    assert table_text(NAMES, ROWS, 3, False, False, 20).split("\n")[3:6] == [
        "|漢字é|NUL|", "|  a\\n|  1|", "|ｱ\uff21가|222|",
    ]  # fmt: skip
    assert table_text(NAMES, ROWS, 4, False, False, 20).split("\n")[3:6] == [
        "|  漢...|NULL|", "|   a...|   1|", "|ｱ\uff21가한|2...|",
    ]  # fmt: skip


def test_no_limit_aligns_left_and_the_footer_counts():
    expected = "+---+\n|a  |\n+---+\n|1  |\n+---+\nonly showing top 1 row"
    assert table_text(["a"], [["1"]], 0, False, True, 1) == expected


def test_vertical():
    assert table_text(NAMES, ROWS[:2], 20, True, True, 2) == (
        "-RECORD 0---------------------\n"
        " 名\\n< | 漢字é😀              \n"
        " b     | NULL                 \n"
        "-RECORD 1---------------------\n"
        " 名\\n< | a\\nb\\tc\\ <b>&\"'/ ... \n"
        " b     | 1                    \n"
        "only showing top 2 rows"
    )


def test_no_rows_or_no_columns():
    assert table_text(["a"], [], 20, False, False, 20) == "+---+\n|  a|\n+---+\n+---+\n"
    assert table_text(["a"], [], 20, True, True, 0) == "(0 rows)"
    assert table_text([], [[]], 20, False, False, 20) == "++\n||\n++\n||\n++\n"


def test_html_is_escaped():
    assert table_html(NAMES, ROWS[1:2], 20, True, 1) == (
        "<table border='1'>\n<tr><th>名\\n&lt;</th><th>b</th></tr>\n"
        "<tr><td>a\\nb\\tc\\ &lt;b&gt;&amp;&quot;'/ ...</td><td>1</td></tr>\n"
        "</table>\nonly showing top 1 row\n"
    )
