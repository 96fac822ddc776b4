"""SQL statements, against PySpark's recorded answers."""

# ruff: noqa: E501 (a statement is one line, as its recorded answer is keyed by it)

import pytest
from frame_oracle import Oracle

from minispark.sql.errors import AnalysisException

oracle = Oracle(__file__)


def tables(spark):
    if spark.catalog.tableExists("emp"):
        return
    staff = [
        (1, "ann", 10, 100, ["a", "b"]), (2, "bo", 10, 200, []), (3, "cy", 20, 200, None),
        (4, "di", None, None, ["c"]), (5, "ed", 40, 50, ["a"]),
    ]  # fmt: skip
    schema = "id int, name string, dept int, pay int, tags array<string>"
    spark.createDataFrame(staff, schema).createOrReplaceTempView("emp")
    departments = [(10, "x"), (20, "y"), (30, "z"), (None, "none")]
    spark.createDataFrame(departments, "dept int, title string").createOrReplaceTempView("dep")


def queries(group, text):
    oracle.queries(group, tables, *filter(None, map(str.strip, text.split(";\n"))))


queries("literals", r"""
    select 1, -1, 2147483648, -2147483648, 9223372036854775808, 1.50, .5, 1e3, 1L, 2Y, 3S, 1.5D, 2.5F, 1.5BD;
    select 'a\nb', 'it\'s', "x""y", 'a' 'b', r'\d', '\d', '\u00e9', x'1F', true, null, 'it''s';
    select date '2024-02-29', timestamp '2024-01-02 03:04:05.6', timestamp_ntz '2024-01-02';
    select interval 1 day, interval '2' hours, interval 1 day 2 hours, interval '1 02:03' day to minute, interval -3 weeks;
    select date '2024-01-31' + interval 1 month a, date '2024-01-31' - interval '1-1' year to month b, date '2024-01-31' + interval 1 year 2 months + 1 c;
    select timestamp '2024-01-31' + interval '1 day 2 hours' * 2 a, cast(interval '1-2' year to month as string);
    select interval 1 month 2 days;
    select 1 interval;
""")  # fmt: skip

queries("operators", """
    select 1 + 2 * 3 % 4, 7 div 2 * 2, -2 * -3, 1 | 2 & 4, 1 ^ 3 | 4, 1 - 2 - 3, ~1 + 1, (1 + 2) * 3;
    select 1 << 2 + 1 a, 16 >> 2 & 1 b, 'a' || 1 + 2 c;
    select 'a' || 'b' || 1, 1 == 1, 1 <> 2, 1 <=> null, not 1 = 2, !true, 1 < 2 = true, true or false and false;
    select 1 = null is null a, 1 is distinct from null b, null is not true c, 2 not between 1 and 3 d, 1 is not null;
    select 1 in (1, null), 2 in (1, null), 2 not in (1), (1, 2) in ((1, 2), (3, 4)) t;
    select 'a%' like 'a!%' escape '!' a, 'ab' not like 'a_' b, 'Ab' ilike 'a%' c, 'ab' rlike '^a' d, 'ab' like any ('x', 'a%') e, 'ab' like all ('x', 'a%') f;
    select case id when 1 then 'a' when 2 then 'b' end, case when pay > 100 then 1 else 2.5 end, if(id > 1, 1, null) from emp;
    select id::string, cast(id as decimal(5, 1)), try_cast(name as int), double(id), cast(tags as array<string>), cast(name as varchar(1)) from emp;
    select substring(name from 2 for 1) a, substr(name, 2) b, trim(both 'a' from name) c, trim(leading 'a' from name) d, position('n' in name) e, extract(year from date '2024-01-01') f from emp;
    select named_struct('a', id).a, struct(id, name as n).n, tags[0], map(1, 2)[1], transform(tags, (t, i) -> concat(t, i, name)) x from emp where size(tags) > 0;
    select 1 +;
    select nosuchfunction(1);
    select * from nosuchtable;
    selct 1;
""")  # fmt: skip

queries("select", """
    select * except (tags, pay) from emp;
    select e.*, e.name from emp e where e.id = 1;
    select emp.id, `name` from emp;
    select id * 2 as a, a + 1 as b from emp;
    select id as a from emp where a > 1;
    select distinct dept from emp order by dept desc nulls first limit 2;
    select distinct dept from emp order by id;
    select name from emp order by pay desc, id limit 2 offset 1;
    select -id as id from emp order by id limit 2;
    select name, id from emp order by 2 desc limit 1 + 1;
    select name, dept from emp order by all limit all;
    select a from (select id as a, name from emp) where name = 'bo';
    select pay from (select id from emp) t;
    select * from (select id from emp) where pay > 1;
    select x from (select id, name from emp) t(x, y);
    select /*+ broadcast(d), repartition(2) */ name, title from emp join dep d using (dept);
    select id from emp distribute by dept sort by id;
    select id from emp cluster by id;
    from emp select id;
    table dep;
""")  # fmt: skip

queries("grouping", """
    select dept, sum(pay), count(*), count(distinct pay) from emp group by dept;
    select dept + 1 as d, max(pay) from emp group by d;
    select dept + 1, max(pay) from emp group by dept + 1 having min(id) > 1;
    select dept, sum(pay) as pay from emp group by 1 having pay > 100 order by pay limit 1;
    select dept, sum(pay) as pay from emp group by dept having sum(pay) > 100 order by max(id) desc limit 1;
    select dept * 0 as dept, count(*) from emp group by dept having dept > 10;
    select dept, name, count(*) from emp group by all;
    select name from emp group by dept;
    select 1 from emp having count(*) > 9;
    select sum(pay) filter (where id > 1), count(*) filter (where pay > 100) c from emp;
    select dept, pay, count(*), grouping(pay), grouping_id() from emp group by rollup(dept, pay);
    select dept, pay, sum(pay) from emp group by dept, pay with cube;
    select dept, pay, count(*) from emp group by grouping sets ((dept, pay), dept, ());
    select dept, pay, count(*) from emp group by dept, rollup(pay) having grouping(pay) = 1;
    select first(dept) ignore nulls a, percentile_cont(0.5) within group (order by pay) b from emp;
    select id from emp where sum(pay) > 1;
""")  # fmt: skip

queries("windows", """
    select id, rank() over (partition by dept order by pay desc) r, sum(pay) over () s from emp;
    select id, sum(pay) over w a, avg(pay) over (order by id rows between 1 preceding and 1 following) b from emp window w as (order by id rows unbounded preceding);
    select id, count(*) over (order by pay range between 100 preceding and current row) c from emp;
    select id, lag(pay) ignore nulls over (order by id) l, last(pay, true) over (order by id) p from emp;
    select dept, sum(pay) s, rank() over (order by sum(pay) desc) r from emp group by dept having count(pay) > 0;
    select id, count(*) over (order by date '2024-01-01' + id range between interval 1 day preceding and current row) c from emp;
    select id from emp qualify rank() over (partition by dept order by pay desc) = 1;
""")  # fmt: skip

queries("from", """
    select * from emp natural join dep;
    select name, title from emp, dep where emp.dept = dep.dept;
    select name, title, dept, d.dept from emp full join dep d using (dept);
    select name from emp left anti join dep on emp.dept = dep.dept;
    select name from emp semi join dep using (dept);
    select a.id, b.id from emp a join emp b on a.pay = b.pay and a.id < b.id;
    select dept from emp join dep on emp.dept = dep.dept;
    select e.id, f.id, title from emp e left join (dep d join emp f on f.dept = d.dept) on e.id = f.id + 1;
    select * from values (1, 'a'), (2.5, null) as t(n, s);
    values 1, 2;
    select * from (values (1), (2)) v, range(2);
    select * from explode(array(1, 2));
    select id, tag from emp lateral view explode(tags) t as tag;
    select id, t.* from emp lateral view outer posexplode(tags) t where id > 1;
    select id, x from emp, lateral explode(tags) t(x);
    select id, posexplode(tags) as (p, t) from emp;
    select * from (select dept, name, pay from emp) pivot (sum(pay) for dept in (10 as ten, 20));
    select * from (select id, dept, pay from emp) unpivot (v for k in (dept, pay));
    select count(*) from emp tablesample (2 rows);
    select * from identifier('dep');
""")  # fmt: skip

queries("sets", """
    select dept from emp union select dept from dep;
    select dept from emp union all select dept from dep order by dept desc limit 3;
    select dept from emp except select dept from dep;
    select dept from emp except all select dept from dep;
    select 1 union select 2 intersect select 3;
    (select id from emp order by id desc limit 1) union all (select 1.5);
    with a(x) as (select id from emp), b as (select x + 1 as x from a) select * from a join b using (x);
    with emp as (select 1 as id) select * from emp, (with c as (select 2 as z) select * from c);
""")  # fmt: skip

queries("subqueries", """
    select id from emp where pay > (select avg(pay) from emp);
    select id, (select title from dep where dep.dept = emp.dept) t from emp;
    select title, (select count(*) from emp where emp.dept = dep.dept) c, (select max(pay) + count(id) from emp where emp.dept = dep.dept) m from dep;
    select title from dep where 0 = (select count(*) from emp where emp.dept = dep.dept);
    select (select id from emp) x;
    select (select id from emp where id > 9) x;
    select id from emp e where pay = (select max(pay) from emp where dept = e.dept);
    select id from emp where dept in (select dept from dep);
    select id from emp where dept not in (select dept from dep);
    select id from emp where dept not in (select dept from dep where dept is not null);
    select id from emp where dept not in (select dept from dep where false);
    select id, dept in (select dept from dep where dept > 10) i, dept not in (select dept from dep where dept > 10) n from emp;
    select id from emp e where pay not in (select pay from emp where dept = e.dept and id <> e.id);
    select id from emp where (dept, pay) in (select dept, max(pay) from emp group by dept);
    select id from emp e where exists (select * from emp where pay > e.pay and dept = e.dept);
    select id from emp e where not exists (select 1 from dep where dep.dept = e.dept) or id = 1;
    select id from emp e where exists (select 1 from dep d where d.dept = e.dept and exists (select 1 from emp where dept = d.dept and id = 3));
    select dept from emp group by dept having sum(pay) > (select min(pay) from emp);
    select dept, sum(pay) / (select sum(pay) from emp) s from emp group by dept;
    select name, title from emp left join dep on emp.dept = dep.dept and dep.dept in (select dept from emp where pay = 100);
    select id from emp where id in (select id, name from emp);
""")  # fmt: skip


@oracle.case
def parameters(spark, api):
    tables(spark)
    odd, staff = "x'; drop table emp --\\", spark.table("emp")
    return [
        spark.sql("select :a as a, :b + 1 as b", {"a": odd, "b": 2}),
        spark.sql("select ? as a, name from emp where id > ? limit ?", [odd, 4, 1]),
        spark.sql("select {c} from {t} where id > {n} and name <> {s}", c=api.F.col("name"), t=staff, n=4, s="it's"),
        spark.sql("select * from identifier(:t)", {"t": "dep"}),
        staff.where("id in (select max(id) from emp)").select("id"),
    ]  # fmt: skip


test_as_spark_does = oracle.test()

queries("tuples, items, fields and variables", """
    select id from emp where (dept, id) in ((10, 2), (20, 3), (40, 9)) order by id;
    select id from emp where (dept, name) not in ((10, 'bo'), (20, 'cy')) order by id;
    select id, (dept, pay) in ((10, 100), (int(null), int(null))) a from emp order by id;
    select array(1, 2)[1] a, array('mon', 'tue')[id % 2] b, map('k', 5)['k'] c from emp order by id;
    select extract(dow from date '2024-03-03'), extract(DAYOFWEEK from date '2024-03-04') a, extract(year from date '2024-03-03' + 400);
    select '${spark.sql.ansi.enabled}' a, '${hivevar:no.such.key}' b, 1 ${no.such.key} + 2 c, '$ {x}' d;
""")  # fmt: skip


def test_a_variable_is_replaced_in_a_statement_and_not_in_a_parameter(spark):
    spark.sql("set least=3")
    query = spark.sql(
        "select count(*), :text from range(5) where id >= ${least}", {"text": "${least}"}
    )
    assert tuple(query.first()) == (2, "${least}")


def test_analysing_a_table_checks_only_its_name(spark):
    tables(spark)
    assert spark.sql("analyze table emp compute statistics").collect() == []
    with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
        spark.sql("analyze table nothing compute statistics")
