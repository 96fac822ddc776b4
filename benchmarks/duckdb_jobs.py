"""The jobs of jobs.py rewritten as SQL for DuckDB, on two threads. Each takes a connection."""

import zlib
from pathlib import Path

import duckdb

REQUESTS = "time: bigint, who: text, method: text, path: text, status: int, size: bigint"


def start(data):
    db = duckdb.connect(config={"threads": 2, "autoinstall_known_extensions": False})
    db.sql(f"select line[1], count(*) from {table(data, 'edges')} group by 1").fetchall()
    return db


def table(data, name, columns="line: text", separator="|"):
    types = ", ".join("{}: '{}'".format(*column.split(": ")) for column in columns.split(", "))
    options = f"sep='{separator}', header=false, quote='', auto_detect=false, columns={{{types}}}"
    return f"read_csv('{data}/{name}.txt', {options})"


def wordcount(db, data, scratch):
    words = f"select unnest(string_split(line, ' ')) as word from {table(data, 'text')}"
    query = f"select word, count(*) n from ({words}) group by 1 order by n desc, word limit 20"
    return db.sql(query).fetchall()


def grep(db, data, scratch):
    return db.sql(
        f"select count(*) from {table(data, 'text')} where contains(line, 'the')"
    ).fetchall()[0][0]


def logs(db, data, scratch):
    return db.sql(f"""
        select path, [sum(size), count(*)] from {table(data, "requests", REQUESTS, ",")}
        where method = 'GET' and status < 400
        group by path order by sum(size) desc, path desc limit 20""").fetchall()


def sort(db, data, scratch):
    rows = f"select line from {table(data, 'records')} order by line[:10]"
    db.sql(f"copy ({rows}) to '{scratch}/sorted' (header false, quote '')")
    return zlib.crc32(Path(scratch, "sorted").read_bytes())


def join(db, data, scratch):
    return db.sql(f"""
        select country, sum(size) from {table(data, "requests", REQUESTS, ",")}
        join {table(data, "users", "who: text, country: text", ",")} using (who)
        group by country order by country""").fetchall()


def pagerank(db, data, scratch):
    edges = table(data, "edges", "page: bigint, target: bigint", " ")
    db.sql(f"""
        create table links as select *, count(*) over (partition by page) as degree
        from (select distinct * from {edges})""")
    db.sql("create table ranks as select distinct page, 1.0::double as rank from links")
    for _ in range(5):
        db.sql("""
            create or replace table ranks as
            select target as page, 0.15 + 0.85 * sum(rank / degree) as rank
            from links join ranks using (page) group by target""")
    return db.sql("select * from ranks order by rank desc limit 10").fetchall()


def events(db, data, scratch):
    return db.sql(f"""
        select item, [count(distinct "user".id), sum(cents)] as totals
        from read_json('{data}/events.txt', format='newline_delimited')
        where list_contains(tags, 'sale')
        group by item order by totals desc, item desc limit 20""").fetchall()
