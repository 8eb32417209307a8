"""What an individual says of its past, less all that depends on the day or the folder."""

import json

from owner.flows.book import Book as Flows
from owner.peers.book import Book as Peers

STATUS = ("generation", "commit", "probation", "grants", "network", "unanswered", "day_tokens")


def reports(one):
    def ask(*words):
        return json.loads(one.inv(*words, "--json"))

    status, peers = ask("status"), Peers(one.journal).read()
    return {
        "status": {key: status[key] for key in STATUS},
        "settings": vars(one.individual.settings()),
        "lines": len(ask("log", "--limit", "0")),
        "history": ask("history"),
        "show": ask("show", "1"),
        "turns": [row["turns"] for row in ask("score", "--limit", "0")],
        "facts": [fact["text"] for fact in ask("facts")],
        "schedules": ask("senses")["schedules"],
        "tries": ask("policy")["tries"],
        "outbox": [line["text"] for lines in peers.outbox.values() for line in lines.values()],
        "flows": {name: flow.seq for name, flow in Flows(one.journal).read().flows.items()},
    }
