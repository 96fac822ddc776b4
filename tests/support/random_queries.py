"""Seeded random SQL over small tables of awkward values.

Run as a script with a first and a last seed, it prints PySpark's answers as JSON.
"""

import datetime as dt
import json
import random
import sys
from decimal import Decimal

from frame_oracle import outcome, real_spark, settings, spelled

VALUES = {
    "int": [0, 1, -1, 2, 3, 7, 2**31 - 1, -(2**31)],
    "bigint": [0, 1, 2, 3, -5, 2**40, 2**63 - 1],
    "double": [0.0, -0.0, 1.0, 2.5, -0.5, 1e10, float("nan"), float("inf")],
    "decimal(9,2)": [Decimal(text) for text in ("0", "1", "-2.50", "0.05", "9999999.99")],
    "string": ["", "a", "A", " a ", "1", "2.5", "é😀", "it's", "2024-02-29", "a,b"],
    "boolean": [True, False],
    "date": [dt.date(2024, 2, 29), dt.date(2023, 12, 31), dt.date(1969, 12, 31)],
    "array<int>": [[], [1], [2, None, 1], [1, 1, 3]],
}
COLUMNS = dict(zip("ildmsbta", VALUES, strict=True))
LITERALS = {
    "i": ["0", "1", "-3"], "l": ["2L"], "d": ["0.5D", "double('nan')"], "m": ["1.25", "0.1"],
    "s": ["'a'", "''"], "b": ["true", "false"], "t": ["date '2024-01-01'"], "a": ["array(1, 2)"],
}  # fmt: skip
# In a form, a capital letter stands for an expression of the type of that column. These forms
# cannot raise an error in ANSI mode.
SAFE_FORMS = {
    "i": [
        "length(S)", "try_add(I, I)", "I % 3", "try_cast(S as int)", "size(A)", "get(A, I)",
        "year(T)", "I & I", "instr(S, S)",
    ],
    "l": [
        "cast(I as bigint) * 2", "try_multiply(L, I)", "try_cast(M as bigint)", "L div 2",
        "pmod(L, 3)",
    ],
    "d": [
        "D + D", "D * I", "-D", "try_divide(I, D)", "nanvl(D, D)", "cast(M as double)", "abs(D)",
        "greatest(D, D)",
    ],
    "m": [
        "try_cast(M * M as decimal(9,2))", "try_cast(try_divide(M, M) as decimal(9,2))", "-M",
        "try_cast(M + I as decimal(9,2))",
    ],
    "s": [
        "upper(S)", "concat(S, S)", "substring(S, 2, 2)", "trim(S)", "cast(D as string)",
        "cast(M as string)", "cast(A as string)", "concat_ws('-', S, S)",
        "date_format(T, 'yyyy/MM')",
    ],
    "b": [
        "I < L", "D = D", "D >= M", "S <= S", "S like 'a%'", "T > T", "not B", "B and B", "B or B",
        "I in (1, 2, null)", "S is null", "A < A", "I <=> I", "array_contains(A, I)",
        "I between 0 and L",
    ],
    "t": [
        "date_add(T, I % 400)", "add_months(T, 1)", "try_cast(S as date)", "last_day(T)",
        "trunc(T, 'month')",
    ],
    "a": [
        "array(I, I)", "sort_array(A)", "concat(A, A)", "array_distinct(A)",
        "filter(A, x -> x > I)", "transform(A, x -> x % 2)",
    ],
}  # fmt: skip
# With ANSI mode off these wrap round or give a null.
LENIENT_FORMS = {
    "i": [
        "I + I", "I * I", "I % I", "-I", "cast(S as int)", "cast(D as int)", "cast(L as int)",
        "A[I]", "cast(B as int)",
    ],
    "l": [
        "L + L", "L * I", "L div I", "cast(D as bigint)", "cast(M as bigint)",
    ],
    "d": [
        "I / I", "D % D", "S + 1", "cast(S as double)", "D / M",
    ],
    "m": [
        "cast(D as decimal(9,2))", "cast(S as decimal(9,2))", "cast(M / M as decimal(9,2))",
        "cast(M % M as decimal(9,2))",
    ],
    "b": [
        "S = I", "cast(S as boolean)", "S > D",
    ],
}  # fmt: skip
CHOICES = ["coalesce(X, X)", "if(B, X, X)", "case when B then X end", "nullif(X, X)"]
AGGREGATES = [
    "count(*)", "count(S)", "sum(I)", "sum(M)", "avg(I)", "avg(M)", "min(S)", "max(T)", "max(A)",
    "bool_or(B)", "count(distinct I)", "count(distinct D)", "sum(distinct I)", "count_if(B)",
    "min(L) filter (where B)", "sort_array(collect_list(S))", "sort_array(collect_set(I))",
    "round(var_pop(I % 10), 6)", "percentile_approx(I, 0.5)",
]  # fmt: skip
WINDOWS = [
    "rank() over (P O)", "dense_rank() over (P O)", "row_number() over (P O, id)",
    "sum(I) over (P O)", "lag(S) over (P O, id)", "count(*) over (P)",
    "max(M) over (P O, id rows between 2 preceding and 1 following)",
    "first(S, true) over (P O, id)",
    "count(D) over (P order by I % 9 range between 1 preceding and 1 following)",
]  # fmt: skip
JOINS = ["join", "left join", "right join", "full join", "left semi join", "left anti join"]


def make_tables(spark):
    rng = random.Random(0)
    schema = ", ".join(["id int", *(f"{name} {kind}" for name, kind in COLUMNS.items())])
    for name, count in (("p", 40), ("q", 15), ("r", 6)):
        rows = [
            (at, *(rng.choice([None, *each]) for each in VALUES.values())) for at in range(count)
        ]
        yield name, spark.createDataFrame(rows, schema)


class Generator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.ansi = seed % 2 == 0

    def filled(self, form, depth, tables=("",)):
        def fill(letter):
            return (
                f"({self.value(letter.lower(), depth, tables)})" if letter in "ILDMSBTA" else letter
            )

        # A quoted pattern is left as it is.
        parts = form.split("'")
        return "'".join(p if at % 2 else "".join(map(fill, p)) for at, p in enumerate(parts))

    def value(self, kind, depth, tables=("",)):
        rng = self.rng
        if depth <= 0 or rng.random() < 0.15:
            return rng.choice(LITERALS[kind]) if rng.random() < 0.1 else rng.choice(tables) + kind
        forms = SAFE_FORMS[kind] + ([] if self.ansi else LENIENT_FORMS.get(kind, []))
        form = (
            rng.choice(CHOICES).replace("X", kind.upper())
            if rng.random() < 0.2
            else rng.choice(forms)
        )
        return self.filled(form, depth - 1, tables)

    def expressions(self):
        values = (self.value(kind, 3) for kind in self.rng.choices("ildmsbta", k=6))
        return (
            f"select id, {', '.join(f'{value} as c{at}' for at, value in enumerate(values))} from p"
        )

    def table(self, depth):
        """Return a query that has all the columns of the tables."""
        rng = self.rng
        if depth <= 0:
            return rng.choice("pqr")
        source, other = self.table(depth - 1), self.table(rng.randrange(depth))
        key, test = rng.choice("ildmsbt"), self.value("b", 2)
        both = self.value("b", 1, ("x.", "y."))
        match rng.randrange(8):
            case 0:
                return f"(select * from {source} where {test})"
            case 1:
                columns = (f"{self.value(kind, rng.randrange(2))} as {kind}" for kind in COLUMNS)
                return f"(select id, {', '.join(columns)} from {source})"
            case 2 | 3:
                how = rng.choice(JOINS)
                sides = "x" if "left" in how and how != "left join" else "xy"
                keys = [
                    f"x.{key} {rng.choice(['=', '=', '<=>'])} y.{key}",
                    "x.i = y.l",
                    "x.id = y.id",
                ]
                condition = rng.choice([*keys, f"{keys[0]} and {both}", f"x.id < y.id and {both}"])
                columns = ", ".join(f"{rng.choice(sides)}.{kind}" for kind in COLUMNS)
                number = "x.id" if sides == "x" else "hash(x.id, y.id)"
                tables = f"{source} x {how} {other} y"
                return f"(select {number} as id, {columns} from {tables} on {condition})"
            case 4:
                operator = rng.choice(
                    ["union", "intersect", "except", "intersect all", "except all"]
                )
                return f"(select * from {source} {operator} select * from {other} where {test})"
            case 5:
                inner = f"from {other} y where x.{key} = y.{key}"
                condition = rng.choice([
                    f"exists (select 1 {inner} and {both})", f"not exists (select 1 {inner})",
                    f"x.{key} in (select {key} from {other} where {test})",
                    f"x.{key} not in (select {key} from {other} where {test})",
                    f"x.i > (select min(i) {inner})", f"(select count(*) {inner}) < 2",
                ])  # fmt: skip
                return f"(select * from {source} x where {condition})"
            case 6:
                order = f"{self.value(key, 1)} {rng.choice(['', 'desc', 'nulls last'])}"
                return f"(select * from {source} order by {order}, id limit {rng.randrange(1, 20)})"
        condition = f"x.id = y.id and z.{key} = y.{key} and z.id = 1 + x.id % 3"
        return f"(select x.* from {source} x, q y, r z where {condition})"

    def query(self):
        rng = self.rng
        source = self.table(rng.randrange(1, 4))
        keys = rng.sample("ildmsbta", rng.randrange(3))
        if rng.random() < 0.5:
            calls = [
                f"{self.filled(form, 1)} as c{at}"
                for at, form in enumerate(rng.sample(AGGREGATES, 3))
            ]
            grouping = rng.choice(["{}", "{}", "rollup({})", "cube({})"]).format(", ".join(keys))
            return (
                f"select {', '.join(keys + calls)} from {source}"
                + f" group by {grouping}" * bool(keys)
            )
        window = rng.choice(WINDOWS).replace("P", f"partition by {', '.join(keys)}" * bool(keys))
        window = window.replace(
            " O", f" order by {rng.choice('ildmsbta')} {rng.choice(['', 'desc'])}"
        )
        return f"select id, s, {self.filled(window, 0)} as w from {source}"


def statements(seeds):
    for seed in seeds:
        generator = Generator(seed)
        yield generator.ansi, generator.expressions() if seed % 3 == 0 else generator.query()


def answer(spark, ansi, statement):
    def run():
        frame = spark.sql(statement)
        # Which of the two zeros stands for a group, or is the least, is not defined.
        rows = (spelled(row).replace("-0.0", "0.0") for row in frame.collect())
        return [frame.schema.simpleString(), *sorted(rows)]

    with settings(spark, ansi=ansi):
        return outcome(run)


def answers(spark, seeds, prepare=lambda name, frame: frame):
    for name, frame in make_tables(spark):
        prepare(name, frame).createOrReplaceTempView(name)
    return {statement: answer(spark, ansi, statement) for ansi, statement in statements(seeds)}


if __name__ == "__main__":
    found = answers(real_spark(), range(*map(int, sys.argv[1:])), lambda _, frame: frame.cache())
    print(json.dumps(found))
