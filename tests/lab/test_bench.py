import json

from lab.bench.rows import Row


def test_every_benchmark_runs_and_gives_figures(unborn):
    """How fast is not asserted: figures come from `./inv bench` on a quiet machine."""
    rows = json.loads(unborn.inv("bench", "--quick", "--json"))["rows"]
    assert len(rows) > 15 and all(row["value"] >= 0 for row in rows)
    assert all(row["baseline"] > 0 for row in rows if row["beside"])


def test_a_target_is_judged_on_the_ratio_where_there_is_a_baseline():
    assert [Row("", 30, "ms", "floor", 10, most).met for most in (2, 3, None)] == [
        False,
        True,
        None,
    ]
    assert [Row("", value, "%", least=90).met for value in (89, 90)] == [False, True]
