"""DataFrames and SQL with a store, beside runs without one."""

import os
import random

import pytest

import minispark
from minispark import SparkSession
from minispark.sql import Window
from minispark.sql import functions as F

SEEDS = int(os.environ.get("FUZZ_SEEDS", "4"))
SCHEMA = "k string, n long, x double"
# Each step takes a frame of that schema and gives one. An edit changes a step or its `c`.
STEPS = [
    "d.withColumn('n', F.col('n') * {c} % 101)",
    "d.where('n % 5 != {c}')",
    "d.withColumn('x', F.rand({c}))",
    "d.withColumn('n', F.monotonically_increasing_id() % 1009 + F.spark_partition_id())",
    "d.withColumn('k', F.udf(lambda k: k[: 1 + {c}])('k'))",
    "d.withColumn('n', F.udf(lambda n: seen.add({c}) or n, 'long')('n'))",
    "d.cache()",
    "d.union(side)",
    "d.sample(0.5, {c})",
    "d.rdd.map(lambda r: (r.k, r.n + {c}, r.x)).toDF(SCHEMA)",
    "d.groupBy('k').agg(F.sum('n').alias('n'), F.avg(F.col('x') / {c}).alias('x'))",
    "d.groupBy('k').agg(F.countDistinct('n').alias('n'), F.first('x').alias('x'))",
    "d.join(side.select('k').where('n > {c}'), 'k')",
    "d.join(side.select('k'), 'k', 'left_anti')",
    "d.withColumn('n', F.row_number().over(Window.partitionBy('k').orderBy('x')) + F.lit({c}))",
    "d.repartition({c})",
    "d.repartition({c}, 'k')",
    "d.orderBy('n')",
    "d.distinct()",
    "spark.sql('select k, max(n) n, sum(x) + {c} x from {{d}} group by k', d=d)",
]
ACTIONS = [
    "d.collect()",
    "d.count()",
    "d.take({c})",
    "d.agg(F.sum('x')).collect()",
    "d.rdd.glom().map(len).collect()",
]


@pytest.fixture(autouse=True)
def a_task_for_each_file(monkeypatch, as_if_large):
    monkeypatch.setattr("minispark.io.splits._USUAL_PACK_BYTES", 1)


@pytest.fixture(scope="module")
def contexts(tmp_path_factory):
    store = tmp_path_factory.mktemp("frames") / "store"
    with minispark.Context("local[2]") as cold, minispark.Context("local[2]", reuse=store) as warm:
        yield cold, warm


def lines(rng):
    count = rng.choice([1, 20, 300])
    rows = ((rng.randrange(30), rng.randrange(100), rng.random()) for _ in range(count))
    return "".join(f"k{k},{n},{x}\n" for k, n, x in rows)


@pytest.fixture
def folder(tmp_path):
    rng = random.Random(tmp_path.name)
    for name in (*(f"in/{day}.csv" for day in range(7)), "side/1.csv"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(lines(rng))
    return tmp_path


def answers(sc, job, folder):
    spark = SparkSession(sc).newSession()
    d, side = (spark.read.csv(str(folder / name), SCHEMA) for name in ("in", "side"))
    scope = {"F": F, "Window": Window, "SCHEMA": SCHEMA, "seen": sc.accumulator(0)}
    scope |= {"spark": spark, "d": d, "side": side}
    found = []
    for kinds, text, constant in job:
        value = eval(text.format(c=constant), scope)
        if kinds is ACTIONS:
            found += value, scope["seen"].value
        else:
            scope["d"] = value
    spark.catalog.clearCache()
    return repr(found)


def random_step(rng, kinds):
    return [kinds, rng.choice(kinds), rng.randint(1, 3)]


def change(rng, job, folder):
    files = sorted((folder / rng.choice(["in"] * 5 + ["side"])).iterdir())
    file = rng.choice(files)
    match rng.choice(["new", "new", "append", "remove", "rewrite", "rename", "constant", "step"]):
        case "remove" if len(files) > 1:
            file.unlink()
        case "append":
            file.write_text(file.read_text() + lines(rng))
        case "rewrite":
            file.write_text(file.read_text().replace(",0.", ",1.", 1))
        case "rename":
            file.rename(file.with_stem(str(rng.randrange(10**6))))
        case "constant":
            rng.choice(job)[2] = rng.randint(1, 3)
        case "step":
            step = rng.choice(job)
            step[:] = random_step(rng, step[0])
        case _:
            file.with_stem(str(rng.randrange(10**6))).write_text(lines(rng))


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_history(contexts, folder, seed):
    cold, warm = contexts
    rng, reused = random.Random(seed), warm.metrics()["tasks_reused"]
    job = [random_step(rng, kinds) for kinds in [STEPS] * rng.randint(1, 3) + [ACTIONS] * 2]
    for _ in range(5):
        assert answers(warm, job, folder) == answers(cold, job, folder), [s[1:] for s in job]
        change(rng, job, folder)
    assert warm.metrics()["tasks_reused"] > reused


def parsed_by(sc, run):
    before = sc.metrics()["input_bytes"]
    return run(sc), sc.metrics()["input_bytes"] - before


def totals(folder, blank_lines=0, least=0):
    source = "\n" * blank_lines + "d.groupBy('k').agg(F.sum(1 / (d.n + 1)).alias('s'), F.avg('x'))"

    def run(sc):
        d = SparkSession(sc).newSession().read.csv(str(folder / "in"), SCHEMA)
        grouped = eval(compile(source, "job.py", "eval"), {"d": d, "F": F})
        return grouped.where(F.col("s") > least).collect()

    return run


def test_only_a_new_file_is_parsed_even_if_the_shuffle_has_grown(contexts, folder, monkeypatch):
    cold, warm = contexts
    totals(folder)(warm)
    size = (folder / "in/7.csv").write_text("k1,5,0.25\nnew,1,1.5\n")
    monkeypatch.setattr("minispark.sql.physical.exchanges._MOST_BYTES_IN_A_PARTITION", 4096)
    assert parsed_by(warm, totals(folder)) == (totals(folder)(cold), size)
    (folder / "in/2.csv").unlink()
    assert parsed_by(warm, totals(folder)) == (totals(folder)(cold), 0)


def test_a_moved_line_or_a_later_constant_parses_nothing(contexts, folder):
    cold, warm = contexts
    totals(folder)(warm)
    edited = totals(folder, blank_lines=3, least=0.5)
    assert parsed_by(warm, edited) == (edited(cold), 0)


@pytest.mark.parametrize("format", ["csv", "json", "parquet"])
def test_an_unchanged_query_runs_no_task(contexts, folder, format):
    cold, warm = contexts
    table, options = str(folder / "table"), {"header": True} if format == "csv" else {}
    SparkSession(cold).read.csv(str(folder / "in"), SCHEMA).write.save(table, format, **options)

    def run(sc):
        reader = SparkSession(sc).newSession().read.options(**options)
        d = (reader.option("inferSchema", True) if options else reader).load(table, format)
        hour = F.hour(F.from_utc_timestamp(F.timestamp_seconds(d.n * 999), "Asia/Tokyo"))
        return d.groupBy(hour, F.format_number("x", 1)).count().orderBy("count").collect()

    run(warm)
    tasks = warm.metrics()["tasks_run"]
    assert run(warm) == run(cold)
    assert warm.metrics()["tasks_run"] == tasks


@pytest.mark.parametrize("reads", [lambda path: open(path).read(), os.path.getsize])  # noqa: SIM115
def test_a_file_that_a_udf_reads_is_tracked(contexts, folder, reads):
    cold, warm = contexts

    def run(sc):
        d = SparkSession(sc).newSession().read.csv(str(folder / "in"), SCHEMA)
        return d.groupBy(F.udf(reads)(F.lit(str(folder / "note")))).count().collect()

    for text in ("one", "other"):
        (folder / "note").write_text(text)
        assert run(warm) == run(cold)


@pytest.mark.parametrize("value", ["rand()", "uuid()", "string(current_timestamp())"])
def test_a_value_that_differs_in_each_run_is_not_reused(contexts, folder, value):
    def run():
        d = SparkSession(contexts[1]).newSession().read.csv(str(folder / "in"), SCHEMA)
        return d.selectExpr(f"{value} v").agg(F.max("v")).collect()

    assert run() != run()


@pytest.mark.full
def test_a_pandas_udf_is_reused_until_its_code_changes(contexts, folder):
    cold, warm = contexts

    def scaled(by):
        def run(sc):
            d = SparkSession(sc).newSession().read.csv(str(folder / "in"), SCHEMA)
            times = F.pandas_udf(lambda n: n * by, "long")
            return d.agg(F.sum(times("n"))).collect()

        return run

    scaled(2)(warm)
    assert parsed_by(warm, scaled(2)) == (scaled(2)(cold), 0)
    assert scaled(3)(warm) == scaled(3)(cold)


def inodes(folder):
    return {str(p.relative_to(folder)): p.stat().st_ino for p in folder.rglob("part-*")}


@pytest.mark.parametrize("how", ["static", "dynamic", "rdd"])
def test_an_overwrite_leaves_alone_the_partitions_that_stay_the_same(contexts, tmp_path, how):
    def save(sc, rows, name):
        d = SparkSession(sc).createDataFrame(sc.parallelize(rows, 1), "y int, m int, v string")
        if how == "rdd":
            d.rdd.saveAsParquetFile(str(tmp_path / name), mode="overwrite", partitionBy=["y", "m"])
        else:
            writer = d.write.option("partitionOverwriteMode", how).partitionBy("y", "m")
            writer.parquet(str(tmp_path / name), mode="overwrite")
        return sorted(SparkSession(sc).read.parquet(str(tmp_path / name)).collect())

    first = [(1, 1, "same"), (1, 2, "old"), (1, 3, "gone"), (2, 1, "gone")]
    found, kept = [], []
    for sc, name in zip(contexts, ("cold", "warm"), strict=True):
        save(sc, first, name)
        before = inodes(tmp_path / name)
        found.append(save(sc, [(1, 1, "same"), (1, 2, "new"), (3, 1, "new")], name))
        kept.append({part[:7] for part, _ in before.items() & inodes(tmp_path / name).items()})
        assert [p.name for p in (tmp_path / name).glob(".*")] == []
    assert found[0] == found[1]
    assert kept[1] - kept[0] == {"y=1/m=1"}


def test_an_overwrite_replaces_a_linked_partition_and_spares_its_files(contexts, tmp_path):
    def save(rows):
        d = SparkSession(contexts[1]).createDataFrame(rows, "y int, m int, v int").coalesce(1)
        d.write.partitionBy("y", "m").csv(str(tmp_path / "t"), mode="overwrite")

    save([(1, 1, 5), (1, 2, 6)])
    (tmp_path / "t/y=1").rename(tmp_path / "elsewhere")
    (tmp_path / "t/y=1").symlink_to(tmp_path / "elsewhere")
    save([(1, 1, 5)])
    assert (len(inodes(tmp_path / "elsewhere")), len(inodes(tmp_path / "t"))) == (2, 1)
    assert not (tmp_path / "t/y=1").is_symlink()


def test_a_time_that_takes_its_date_from_the_clock_is_not_reused(contexts, folder):
    def run(sc):
        d = SparkSession(sc).newSession().read.csv(str(folder / "in"), SCHEMA)
        return d.selectExpr("max(timestamp(concat('10:', n % 60)))").collect()

    run(contexts[1])
    assert parsed_by(contexts[1], run)[1] == sum(f.stat().st_size for f in folder.glob("in/*"))


def test_the_report_names_a_removed_file_and_a_changed_option(tmp_path, capfd):
    def report(zone="UTC"):
        with minispark.Context("local[2]", reuse=tmp_path / "store") as sc:
            spark = SparkSession(sc)
            spark.conf.set("spark.sql.session.timeZone", zone)
            spark.read.csv(str(tmp_path / "*.csv"), "t timestamp").distinct().collect()
        return capfd.readouterr().err

    for name in "abc":
        (tmp_path / f"{name}.csv").write_text("2024-01-01 10:00:00\n")
    report()
    (tmp_path / "b.csv").unlink()
    assert "b.csv is gone" in report()
    assert "options of its read have changed" in report("Asia/Tokyo")


def test_an_impure_udf_is_reused_after_its_line_moves(contexts, folder):
    def run(blank_lines):
        source = "\n" * blank_lines + f"lambda k: len(open({str(folder / 'side/1.csv')!r}).read())"
        d = SparkSession(contexts[1]).newSession().read.csv(str(folder / "in"), SCHEMA)
        function = F.udf(eval(compile(source, "job.py", "eval"), {}))
        return parsed_by(contexts[1], lambda _: d.groupBy(function("k")).count().collect())

    first, _ = run(0)
    assert run(2) == (first, 0)
