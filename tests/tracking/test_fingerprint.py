import datetime
import functools
import operator
import os.path
import pickle
import subprocess
import sys
import tempfile
import xml.dom
from pathlib import Path

from minispark import accumulators, broadcast
from minispark.plan.steps import Kind, Step
from minispark.serialization import Payload, pack
from minispark.tracking.static.fingerprint import fingerprint

FOLDER = tempfile.TemporaryDirectory()


def of(value):
    found = fingerprint(pack(value))
    assert found.blocker is None
    return found


def share(value):
    return broadcast.create(value, FOLDER.name, lambda id: None)


def changed_parts(old, new):
    old, new = of(old).parts, of(new).parts
    return {label for label in old.keys() | new.keys() if old.get(label) != new.get(label)}


def test_nothing_in_the_pickle_is_run(tmp_path):
    class Makes:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert "mkdir" in of(Makes()).attributes
    assert not (tmp_path / "made").exists()


def test_it_reports_what_the_code_mentions():
    clock, setting, side = datetime.datetime.now, "HOME", Path("/data/side.txt")

    def parse(line):
        import xml.dom
        from time import monotonic

        return os.path.exists("stop words.txt"), xml, monotonic, clock, setting, side, open

    found = of(Step(Kind.MAP, parse, "job.py:7"))
    assert {"HOME", "open", "exists", "datetime", "now", "dom"} <= found.names
    assert {"exists", "monotonic", "now"} <= found.attributes
    assert "open" not in found.attributes
    assert {"os", "time", "xml.dom", "datetime"} <= found.modules
    assert not [module for module in found.modules if "pickle" in module or module == "marshal"]
    assert {"stop words.txt", "/data/side.txt"} <= found.strings
    assert not {"job.py:7", __file__} & found.strings


def test_the_submodules_that_code_reaches_are_among_its_modules():
    assert "xml.dom" in of(lambda: xml.dom.Node).modules


def test_a_method_called_by_name_is_an_attribute():
    assert "today" in of(operator.methodcaller("today")).attributes


def test_mentions_come_out_of_inner_payloads_but_not_big_containers():
    found = of([pack(share("inner.csv")), [f"w{i}" for i in range(5000)], lambda: "kept"])
    assert found.strings == {"inner.csv", "kept"}
    assert "w7" not in found.names


def test_accumulators_come_in_the_order_met():
    a, b, c = (accumulators.create(0, None) for _ in range(3))
    first, second = of([b, pack([a, b]), share(c)]), of([c, pack([b, c]), share(a)])
    assert first.digest == second.digest
    assert first.accumulators == (b.aid, a.aid, c.aid)
    assert second.accumulators == (c.aid, b.aid, a.aid)


def test_parts_name_only_what_changed():
    def job(limit, doubles):
        def parse(line):
            return int(line)

        if doubles:

            def parse(line):
                return 2 * int(line)

        return pack(lambda line: parse(line) < limit)

    assert changed_parts(job(1, False), job(2, False)) == {"the value of 'limit' in <lambda>"}
    assert changed_parts(job(1, False), job(1, True)) == {"the code of parse"}


def test_a_deep_value_needs_no_deep_stack():
    def nested(leaf):
        return Payload(pickle.dumps(leaf)[:-1] + pickle.TUPLE1 * 5000 + pickle.STOP)

    one, two = fingerprint(nested(1)), fingerprint(nested(2))
    assert one.blocker is None
    assert one.digest != two.digest


def test_what_cannot_be_fingerprinted_is_not_reused():
    assert "cannot be fingerprinted" in fingerprint(Payload(b"torn")).blocker
    assert "in the script" in fingerprint(pack([Payload(b"c__main__\nparse\n.")])).blocker
    shared = share(1)
    payload = pack(shared)
    assert fingerprint(payload).blocker is None
    shared.destroy()
    assert "destroyed" in fingerprint(payload).blocker


def test_the_import_is_light():
    check = "import minispark.tracking.static.fingerprint, sys; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_getattr_is_mentioned_only_where_the_user_holds_it():
    assert "getattr" not in fingerprint(pack(str.split)).names
    assert "getattr" in fingerprint(pack((str.split, functools.partial(getattr, str)))).names
