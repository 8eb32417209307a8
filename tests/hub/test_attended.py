"""The hub as `up` keeps it."""

import json
import socket

import psutil

from lab.hub_client import Hub
from owner.hub import place


def test_a_setting_has_up_start_it_keep_it_and_down_end_it(unborn):
    def hub_other_than(old):
        return unborn.until(lambda: (now := place.running(unborn.individual)) != old and now)

    with socket.create_server(("127.0.0.1", 0)) as taken:
        unborn.configure(hub=True, hub_port=taken.getsockname()[1], hub_address="Hub.example/")
        assert "cannot listen" in unborn.attempt("up").stderr
        unborn.rest()
    first = hub_other_than({})
    assert json.loads(unborn.inv("serve", "--json")) == first
    [process] = [p for p in unborn.processes() if p.cmdline()[-1] == "owner.hub"]
    listening = [c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening == ["127.0.0.1"]
    process.kill()
    with Hub(hub_other_than(first)) as hub:
        assert hub.ask("status")["hub"] == first["url"]
        old = {"authorization": f"Bearer {first['token']}"}
        assert hub.get("/api/status", headers=old).status_code == 401
        assert hub.about["guest_token"] == first["guest_token"]
        for origin, status in {"https://hub.example": 200, "http://hub.example": 403}.items():
            proxied = {"host": "hub.example", "origin": origin}
            assert hub.get("/api/status", headers=proxied).status_code == status
    unborn.inv("down")
    assert unborn.processes() == []
