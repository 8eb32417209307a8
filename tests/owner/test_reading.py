import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from kernel import encode
from owner import reading
from owner.journal import Journal

SIZES = st.sampled_from([0, 10, 5000, 150_000])  # some are longer than what is read at once
LINES = st.lists(st.tuples(st.sampled_from(["a", "b", "damaged", "lost"]), SIZES), max_size=25)


@given(LINES, st.integers(0, 27), st.sampled_from([b"", b'"a"']), st.sampled_from([b"", b'{"a"']))
@settings(max_examples=150)
def test_lines_are_found_from_any_seq_in_either_direction(kinds, seq, mark, torn):
    lines = [
        {"seq": n, "ts": "", "by": "owner", "type": kind, "text": "x" * size}
        for n, (kind, size) in enumerate(kinds, 1)
    ]
    data = [b"#" * (e["type"] == "damaged") + encode(e) for e in lines if e["type"] != "lost"]
    wanted = [line for line in lines if line["type"] in (["a"] if mark else ["a", "b"])]
    with tempfile.TemporaryDirectory() as folder:
        (journal := Journal(Path(folder, "journal"), Path(folder))).path.write_bytes(
            b"".join(data) + torn
        )
        assert list(reading.since(journal, seq, mark)) == [e for e in wanted if e["seq"] >= seq]
        assert (
            list(reading.before(journal, seq, mark)) == [e for e in wanted if e["seq"] < seq][::-1]
        )
        assert list(reading.before(journal, None, mark)) == wanted[::-1]
