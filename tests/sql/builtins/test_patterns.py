"""Java's regular expressions, whether RE2 or Python runs them."""

import awkward_values as tables
from frame_oracle import Oracle

oracle = Oracle(__file__)

PATTERNS = [
    r"\d+", r"(\w+)\s(\w+)", "^1", r"\w$", r"^\s*", r"\b\w", r"\B.", ".", r"(?s).\z", "(?i)k",
    "(?iu)é", r"[^a-z&&[^\d]]", "[a-f&&[^bd]]+", r"\p{L}+", r"\p{Punct}", r"\P{Alpha}",
    r"(?<=a)\d|(?<!\d|ab)c", r"(\d)\1", "(?<n>a)(x)?", r"\Q.b|\E", "a*+b", "(?m)^.", "(?m).$",
    r"\R", r"\s", r"\|", "x*|a", "(a|ab)(c|bcd)?", r"(?x) a \d # c", "[]a-]", r"\x61\u0062",
    "(a*)*b", r"\d{2,}?", "(?=b)", r'^(\S+) .*\[(.*?)\] "(\S+) ([^"]*)" (\d{3})', "(", r"\y",
    "a{", "*", r"[\w-.]+",
]  # fmt: skip
USES = ["regexp_extract_all(s, {}, 0)", "regexp_replace(s, {}, '<$0>')", "split(s, {})"]

for use in USES:
    calls = (use.format("'" + pattern.replace("\\", "\\\\") + "'") for pattern in PATTERNS)
    oracle.expressions(use.partition("(")[0], *tables.LINES, *calls)
oracle.expressions(
    "groups_and_replacements", *tables.LINES,
    "s RLIKE 'd$'", "regexp_like(s, '^[a-c]+$')", "s RLIKE ''", r"regexp_count(s, '\\d')",
    "regexp_instr(s, 'a+')", r"regexp_substr(s, '\\d*')", "regexp_extract(s, '(a)(x)?', 2)",
    r"regexp_extract(s, '(\\d+)')", "regexp_extract(s, 'a', 1)",
    "regexp_extract_all(s, '(a)|b')", "regexp_extract(s, '(.)(.)(.)(.)(.)(.)(.)(.)(.)(.)', 10)",
    r"regexp_replace(s, '(a)(.)', '$2$10\\$\\\\')", "regexp_replace(s, 'a', '$')",
    r"regexp_replace(s, 'a', '\\n\\1')", "regexp_replace(s, '^.', '-', 3)",
    "regexp_replace(s, '', '-')", "regexp_replace(s, 'a', NULL)",
    "regexp_replace(s, 'a', 'b', 0)", r"split(s, '\\d', 2)",
)  # fmt: skip

test_as_spark_does = oracle.test()
