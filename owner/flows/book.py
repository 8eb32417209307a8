"""Where each flow stands. It is all in the journal, so a restart neither drops nor repeats."""

from dataclasses import dataclass, field
from datetime import datetime

from kernel import Event, Journal
from owner import reading


@dataclass
class Firing:
    line: Event
    began: int = 0  # the first line by which it could cause anything
    ended: int = 0
    lingers: bool = False  # it has ended, and the agent still owes an answer
    settled: int = 0  # the last line that it may have caused
    ran: Event = field(default_factory=dict)
    told: int = 0  # the message's seq
    notified: set[int] = field(default_factory=set)  # by the address's place in the list
    delayed: bool = False


@dataclass
class Standing:
    trigger: str
    seq: int  # it has seen the lines up to here
    time: datetime  # and the times
    due: dict[int, Firing] = field(default_factory=dict)  # unfinished, by seq
    last: Event = field(default_factory=dict)  # how the last firing ended


class Book(reading.Fold):
    mark = b'"flow'

    def __init__(self, journal: Journal) -> None:
        super().__init__(journal)
        self.flows: dict[str, Standing] = {}

    def take(self, line: Event) -> None:
        if line["by"] != "owner":
            return
        seq, time = line["seq"], datetime.fromisoformat(line["ts"])
        if line["type"] == "flow.listed":
            before, self.flows = self.flows, {}
            for name, trigger in line["triggers"].items():
                self.flows[name] = flow = before.get(name) or Standing(trigger, seq, time)
                if flow.trigger != trigger:
                    flow.trigger, flow.seq, flow.time = trigger, seq, time
            return
        flow = self.flows[line["flow"]]
        flow.seq = line.get("event", flow.seq)
        match line["type"]:
            case "flow.fired":
                flow.due[seq], flow.time = Firing(line), time if "due" in line else flow.time
            case "flow.stopped":
                flow.last = line
            case "flow.running":
                flow.due[line["firing"]].began = seq
            case "flow.ran":
                flow.due[line["firing"]].ran = line
            case "message":
                firing = flow.due[line["firing"]]
                firing.told, firing.began = seq, firing.began or seq
            case "flow.notified":
                flow.due[line["firing"]].notified.add(line["address"])
            case "flow.delayed":
                flow.due[line["firing"]].delayed, flow.last = True, line
            case "flow.ended":
                flow.due.pop(line["firing"]).ended, flow.last = seq, line
