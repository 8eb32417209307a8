"""How often `recall` finds the evidence for LoCoMo's questions, beside SQLite FTS5.

LoCoMo is by Maharana, Lee, Tulyakov, Bansal, Barbieri and Fang (ACL 2024), and its evidence labels
are theirs. It is not part of Pharate: name a folder of its conversations, one to a file.
"""

import asyncio
import json
import re
import sqlite3
from collections.abc import Iterator
from datetime import datetime
from itertools import count, takewhile
from pathlib import Path
from statistics import mean

from kernel import Event, Refusal, encode, require
from lab.bench.rows import Row
from lab.throwaway import Throwaway
from owner import models
from owner.memory import generations_memory


def conversations(folder: str) -> list[Event]:
    try:
        found = [json.loads(path.read_bytes()) for path in sorted(Path(folder).glob("*.json"))]
    except ValueError as error:
        raise Refusal(f"A file in {folder} is not JSON: {error}.") from None
    require(found and all("qa" in one for one in found), f"{folder} holds no LoCoMo conversations.")
    return found


def full_text(rows: list[tuple[int, str]], path: Path | str = ":memory:") -> sqlite3.Connection:
    database = sqlite3.connect(path)
    database.execute("CREATE VIRTUAL TABLE lines USING fts5(text, tokenize=porter)")
    with database:
        database.executemany("INSERT INTO lines(rowid, text) VALUES (?, ?)", rows)
        database.execute("INSERT INTO lines(lines) VALUES ('optimize')")
    return database


def search(database: sqlite3.Connection, text: str) -> list[tuple[int, str]]:
    match = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", text))
    query = "SELECT rowid, text FROM lines WHERE lines MATCH ? ORDER BY rank LIMIT 10"
    return database.execute(query, [match]).fetchall()


def import_turns(one: Throwaway, conversation: Event) -> dict[str, tuple[int, str]]:
    """Append each turn at its sitting's date. Gives each one's seq and text, by its id."""
    turns, seq = {}, one.state.seq
    with one.journal.path.open("ab") as file:
        for name in takewhile(conversation.__contains__, (f"session_{n}" for n in count(1))):
            when = datetime.strptime(conversation[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
            for turn in conversation[name]:
                seq, text = seq + 1, f"{turn['speaker']}: {turn['text']}"
                line = {"seq": seq, "ts": f"{when.isoformat()}.000Z", "gen": one.state.commit}
                asks = turn["speaker"] == conversation["speaker_a"]
                line |= {"by": "owner" if asks else "body", "type": "message" if asks else "reply"}
                file.write(encode(line | {"text": text} | ({} if asks else {"upto": seq - 1})))
                turns[turn["dia_id"]] = seq, text
    return turns


async def recalled(one: Throwaway, questions: list[str]) -> list[set[int]]:
    async with generations_memory(one.individual) as ask:
        answers = [await ask({"command": "recall", "text": text}) for text in questions]
    return [{hit["seq"] for hit in hits} for hits in answers]


def evidence(conversations: list[Event], one: Throwaway, scale: float) -> Iterator[Row]:
    one.inv("down")
    newborn, model = one.journal.path.read_bytes(), models.embeddings(one.individual, "on")
    shares: dict[str, list[float]] = {"FTS5": [], "": [], model: []}
    for conversation in conversations:
        one.journal.path.write_bytes(newborn)
        one.attach()
        turns, asked = import_turns(one, conversation), list[tuple[str, set[int]]]()
        for question in (qa for qa in conversation["qa"] if qa["category"] <= 4):
            ids = re.findall(r"D\d+:\d+", " ".join(question["evidence"]))
            if wanted := {turns[name][0] for name in ids if name in turns}:
                asked.append((question["question"], wanted))
        database, texts = full_text(list(turns.values())), [text for text, _ in asked]
        for method, share in shares.items():
            if method == "FTS5":
                answers = [{seq for seq, _ in search(database, text)} for text in texts]
            else:
                one.configure(embeddings=method)
                answers = asyncio.run(recalled(one, texts))
            share += [len(a & w) / len(w) for a, (_, w) in zip(answers, asked, strict=True)]
    yield Row("evidence recall@10, SQLite FTS5", mean(shares["FTS5"]), "")
    yield Row("evidence recall@10", mean(shares[""]), "", least=0.72)
    yield Row("evidence recall@10, with embeddings", mean(shares[model]), "", least=0.76)
