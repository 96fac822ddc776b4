"""Measuring, cutting, joining and searching strings."""

import awkward_values as tables
from frame_oracle import Oracle

oracle = Oracle(__file__)

oracle.in_both_modes(
    "out_of_range", *tables.CUTS,
    "elt(p, s, 'b', 'c')",
)  # fmt: skip
oracle.expressions(
    "texts", *tables.TEXTS,
    "upper(s)", "lower(s)", "ucase(s)", "initcap(s)", "length(s)", "char_length(s)",
    "octet_length(s)", "bit_length(s)", "ascii(s)", "reverse(s)", "soundex(s)", "quote(s)",
    "luhn_check(s)", "trim(s)", "ltrim(s)", "rtrim(s)", "btrim(s)", "btrim(s, 'a, ')",
    "ltrim('aS', s)", "trim(BOTH 'a' FROM s)", "lpad(s, 4)", "rpad(s, 6, 'é-')",
    "lpad(s, 3, '')", "repeat(s, 2)", "repeat(s, -1)", "concat(s, 1, 2.50, true)", "s || '!'",
    "concat(s, NULL)", "concat()", "concat_ws('-', s, NULL, 1)",
    "concat_ws('-', array(s, NULL), s, array())", "concat_ws(s, array('a', NULL, 'b'), 'c')",
    "concat_ws(s, 'a', 'b')", "concat_ws(',')", "concat(array(s), array('z'))",
    "concat(array(1), if(s = 'a', NULL, array(2.5)))", "reverse(array(s, 'z'))",
    "translate(s, 'aaél,', '1234')", "mask(s)", "mask(s, 'Q', NULL, 'd', '*')", "mask(s, 'QQ')",
    "s LIKE 'a%'", "s LIKE '_'", r"s LIKE '%\\%\\_\\\\'", r"s LIKE '%!%!_\\' ESCAPE '!'",
    "s ILIKE '%STRA%'", "s ILIKE '%É'", "s LIKE 'a%c_'", "s LIKE '_____'", r"s LIKE '__😀_\\_'",
    "s LIKE '__😀__%' ESCAPE '_'", "'aaa' LIKE s", "s NOT LIKE NULL", "upper(array(s))",
    "upper(s, s)", "length(NULL)", "upper(NULL)",
)  # fmt: skip
oracle.expressions(
    "cuts", *tables.CUTS,
    "substring(s, p, 2)", "substring(s, p, -1)", "substring(s, p, NULL)",
    "substring(s, p, 2147483647)", "substr(s, p)", "substring(s, 2, 2)",
    "substring(CAST(s AS BINARY), p, 2)", "substring(CAST(s AS BINARY), p, -1)",
    "substring(CAST(s AS BINARY), p, NULL)", "substring(CAST(s AS BINARY), p, 2147483647)",
    "left(s, p)", "right(s, p)", "lpad(s, p, 'xy')", "rpad(s, p, s)", "overlay(s, '__', p)",
    "overlay(s, '__', p, 1)", "substring_index(s, '.', p)", "substring_index(s, '.b', p)",
    "split_part(s, '.', p)", "split_part(s, '', p)", "locate('.', s, p)", "position('', s, p)",
    "instr(s, '.', p)", "instr(s, '.', p, 2)", "split(s, '[.]', p)", "split(s, '[.]', 2)",
    "split(s, '[.]', 1)", "split(s, '')", "split(s, '', p)", "space(p)", "chr(p * 37)",
)  # fmt: skip
oracle.expressions(
    "pairs", *tables.PAIRS,
    "contains(s, t)", "startswith(s, t)", "endswith(s, t)", "instr(s, t)", "locate(t, s)",
    "replace(s, t)", "replace(s, t, '<>')", "find_in_set(t, s)", "levenshtein(s, t)",
    "levenshtein(s, t, 2)", "substring_index(s, t, 2)", "substring_index(s, t, -2)",
    "split_part(s, t, 2)", "split_part(s, t, -1)", "btrim(s, t)", "lpad(s, 6, t)",
    "translate(s, t, 'x')", "s RLIKE t", "split(s, t)", "s LIKE concat('%', t)",
    "regexp_extract(s, t, 0)",
)  # fmt: skip
oracle.expressions(
    "bytes", *tables.BYTES,
    "length(x)", "bit_length(x)", "concat(x, X'00')", "rpad(x, 5, X'0102')", "left(x, 2)",
    "overlay(x, X'01', 2)", "contains(x, X'62')",
)  # fmt: skip

test_as_spark_does = oracle.test()
