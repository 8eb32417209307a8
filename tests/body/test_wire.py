"""The wire, over a real socket."""

import json
import socket
import threading

import pytest

from body.wire import Refused, Wire


def test_frames_reach_whoever_waits_for_them():
    ours, theirs = socket.socketpair()
    wire = Wire(theirs.fileno())
    ours.sendall(b'{"type":"new"}\n{"type":"wake","waiting":[3]}\n{"type":"interrupt"}\n')
    assert next(wire.wakes()) == [3] and wire.interrupted.wait(5)

    def refuse():
        frame = json.loads(ours.makefile("rb").readline())
        result = {"type": "result", "id": frame["id"], "refused": "budget", "text": frame["text"]}
        ours.sendall(json.dumps(result).encode() + b"\n")

    threading.Thread(target=refuse).start()
    with pytest.raises(Refused, match=r"lone \?"):
        wire.call("busy", text="lone \ud800")
    ours.close()
    assert list(wire.wakes()) == []
    theirs.close()
