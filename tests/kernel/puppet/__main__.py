"""Answers through the model, or, for a message `py: CODE`, with what that code evaluates to."""

import json
import os
import subprocess

from body import quirk

wire = int(os.environ["PHARATE_WIRE"])
incoming, outgoing = open(wire, "rb", closefd=False), open(wire, "wb", 0)  # noqa: SIM115
TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("bash", "mutate")]


def call(kind, **fields):
    outgoing.write(json.dumps({"type": kind, "id": 1, **fields}).encode() + b"\n")
    return next(frame for frame in map(json.loads, incoming) if frame["type"] == "result")


def ask(content="hello", **more):
    request = {"messages": [{"role": "user", "content": content}], "max_tokens": 100}
    return call("ask", request=request | more)


def bash(command):
    folder = os.environ["PHARATE_WORKSPACE"]
    done = subprocess.run(["bash", "-c", command], cwd=folder, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip() or "(no output)"


def mutate(**motive):
    who = "-c user.name=P -c user.email=p@localhost"
    commit = bash(f"git add -A; git {who} commit -qm puppet >/dev/null; git rev-parse HEAD")
    return json.dumps(call("mutate", commit=commit, motive=motive))


def converse(text):
    messages = [{"role": "user", "content": quirk.at("ask", text)}]
    while "message" in (result := ask(messages=messages, tools=TOOLS)):
        content = result["message"]["content"]
        if not (calls := [block for block in content if block["type"] == "tool_use"]):
            return "".join(block.get("text", "") for block in content)
        results = []
        for block in calls:
            output = globals()[quirk.at("tool", block["name"])](**block["input"])
            results.append({"type": "tool_result", "tool_use_id": block["id"], "content": output})
        messages += [
            {"role": "assistant", "content": content},
            {"role": "user", "content": results},
        ]
    return result["text"]


def text_at(seq):
    with open(os.environ["PHARATE_JOURNAL"], "rb") as journal:
        line = next(json.loads(raw) for raw in journal if raw.startswith(b'{"seq":%d,' % seq))
    return line["text"] if line["by"] == "owner" and "text" in line else line["type"]


quirk.at("start")
call("ready")
for frame in map(json.loads, incoming):
    if frame["type"] == "wake":
        text = quirk.at("wake", text_at(seq := frame["waiting"][0]))
        answer = json.dumps(eval(text[4:])) if text.startswith("py: ") else converse(text)
        call("append", line={"type": "reply", "text": quirk.at("reply", answer), "upto": seq})
