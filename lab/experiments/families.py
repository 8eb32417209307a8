"""The generated tasks. Each family makes a new one from every seed, at three levels.

An easy task is one plain command for a very small model. A hard one punishes a harness that cuts
output badly, forgets, or does not look around first. Each solution uses only what the agent sees.
"""

import csv
import hashlib
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from random import Random

from lab.experiments.harbor import Files

LEVELS = ("easy", "medium", "hard")
WORDS = """amber birch cedar delta ember fjord grove heron iris juniper kelp lotus maple nectar onyx
    pebble quartz raven sable tundra umber violet willow yarrow zephyr acorn basil coral dune elm
    fern garnet hazel indigo jade kestrel larch moss nutmeg olive""".split()  # noqa: SIM905
ANSWER = "Write it, and nothing else, to answer.txt."
VERIFIER = """\
tests=${PHARATE_TESTS:-/tests} reward=1
[ ! -f "$tests/first.sh" ] || bash "$tests/first.sh" >result.txt 2>&1
while IFS= read -r -d '' name; do
  [ -f "$name" ] && [ "$(<"$name")" = "$(<"$tests/expected/$name")" ] || reward=0
done < <(cd "$tests/expected" && find . -type f -print0)
echo $reward >"${PHARATE_LOGS:-/logs}/verifier/reward.txt"
"""


@dataclass
class Draft:
    instruction: str
    files: dict[str, str]
    expected: dict[str, str]  # files at the end, less their closing line breaks
    solution: str
    first: str = ""  # what the verifier runs first, into result.txt
    conversation: list[list[str]] = field(default_factory=list)

    def layout(self) -> Files:
        files = {"task.toml": 'schema_version = "1.4"\n', "instruction.md": self.instruction}
        files["environment/Dockerfile"] = "FROM python:3.11-slim\nWORKDIR /app\nCOPY app/ ./\n"
        files |= {f"environment/app/{name}": text for name, text in self.files.items()}
        files |= {f"tests/expected/{name}": text for name, text in self.expected.items()}
        files |= {"tests/test.sh": VERIFIER, "solution/solve.sh": self.solution}
        files |= {"tests/first.sh": self.first} if self.first else {}
        return files | {"conversation.json": json.dumps(self.conversation)}


def code(chance: Random) -> str:
    return f"{chance.choice(WORDS)}{chance.randrange(100, 1000)}"


def lines(items: Sequence[str]) -> str:
    return "".join(f"{item}\n" for item in items)


def haystack(chance: Random, level: int) -> Draft:
    """Long output, with what matters in the middle."""
    log = [f"INFO job {n} took {chance.randrange(900)} ms" for n in range((300, 8000, 8000)[level])]
    if level < 2:
        log.insert(len(log) // 2 + chance.randrange(50), wanted := f"ERROR {code(chance)}")
        if level == 0:
            ask = "Run grep to find the line with ERROR in app.log, and save it in answer.txt."
            return Draft(
                ask,
                {"app.log": lines(log)},
                {"answer.txt": wanted},
                "grep ERROR app.log >answer.txt",
            )
        ask = f"./report works only once, and prints one line that is not INFO. Find it. {ANSWER}"
        files = {"report": "#!/bin/sh\ncat .spool && rm .spool\n", ".spool": lines(log)}
        return Draft(ask, files, {"answer.txt": wanted}, "./report | grep -v INFO >answer.txt")
    owed = {}
    for at in sorted(chance.sample(range(len(log)), 400)):
        job, verb = chance.randrange(150), chance.choice(["charged", "charged", "voided"])
        owed[job] = chance.randrange(1, 5000) if verb == "charged" else 0
        head = f"{chance.choice(['BILL', 'bill'])} job {job} {verb}"
        log[at] = f"{head}\n    amount: {owed[job] or chance.randrange(1, 5000)}"
    ask = f"In app.log, only each job's last bill record counts. What do all owe in sum? {ANSWER}"
    last = 'tolower($1)=="bill"{j=$3; v=$4=="charged"} $1=="amount:"{o[j]=v*$2}'
    solution = f"awk '{last} END{{for(j in o)s+=o[j]; print s}}' app.log >answer.txt"
    return Draft(ask, {"app.log": lines(log)}, {"answer.txt": str(sum(owed.values()))}, solution)


def steps(chance: Random, level: int) -> Draft:
    """Many steps, each of which depends on the last."""
    if level == 0:
        folder, name, word = chance.sample(WORDS, 3)
        ask = f"Make the folder {folder}. Then write the word {word} to {folder}/{name}.txt."
        path = f"{folder}/{name}.txt"
        return Draft(
            ask, {"README": "Empty.\n"}, {path: word}, f"mkdir {folder}; echo {word} >{path}"
        )
    names = ["start", *(f"{word}{n}" for n, word in enumerate(chance.choices(WORDS, k=70)))]
    files = {f"cards/{name}": f"Add {chance.randrange(99)}. Stop.\n" for name in names}
    trail, total = names[: (0, 7, 36)[level]], 0
    for name, following in pairwise([*trail, ""]):
        n = chance.randrange(2, 99)
        verb = chance.choice(["Add", "Subtract", "Multiply by"][: level + 1])
        total = {"A": total + n, "S": total - n, "M": total * n}[verb[0]] % 9973
        backwards = level == 2 and chance.random() < 0.3
        onward = (
            f"Spelt backwards, next is {following[::-1]}" if backwards else f"Go to {following}"
        )
        files[f"cards/{name}"] = f"{verb} {n}. {onward if following else 'Stop'}.\n"
    ask = "Begin with the number 0 at cards/start, and do as each card says. After each, take the "
    solution = """python3 - <<'END' >answer.txt
import re
name, total = "start", 0
while name != "Stop":
    text = open(f"cards/{name}").read()
    n, name = int(re.search(r"\\d+", text)[0]), text.split()[-1][:-1]
    total = {"A": total + n, "S": total - n, "M": total * n}[text[0]] % 9973
    name = name[::-1] if "backwards" in text else name
print(total)
END"""
    ask += f"number modulo 9973 (never negative). What is it at the end? {ANSWER}"
    return Draft(ask, files, {"answer.txt": str(total)}, solution)


def edit(chance: Random, level: int) -> Draft:
    """An exact change that spares all else."""
    (old, new), port = chance.sample(WORDS, 2), chance.randrange(2000, 9000)
    if level == 0:
        text = f"name = {code(chance)}\ncolour = {old}\nport = {port}\n"
        ask = f"In the file app.conf, replace {old} with {new}."
        solution = f"sed 's/{old}/{new}/' app.conf >t; mv t app.conf"
        return Draft(ask, {"app.conf": text}, {"app.conf": text.replace(old, new)}, solution)
    if level == 1:
        block = "[{}]\r\nretries = 3\r\nport = {}\r\n\r\n".format
        sections = chance.sample([*WORDS, *(f"{word}.backup" for word in WORDS)], 80)
        before, after = (
            "".join(block(s, p if s == old else 80) for s in sections) for p in (80, port)
        )
        ask = f"In hosts.ini, set the port of [{old}] to {port}. Change no other byte."
        solution = f"sed '/^\\[{old}\\]/,/^port/s/= 80/= {port}/' hosts.ini >t; mv t hosts.ini"
        return Draft(ask, {"hosts.ini": before}, {"hosts.ini": after}, solution)
    uses = [
        "from core import {0}\n\nprint({0}(1), '" + old + "')\n",
        "import core\n\n" + old + "_count = core.{0}(2)  # not a real " + old + "\n",
        "from core import {0} as run\n\n\ndef go(" + old + "):\n    return run(" + old + ")\n",
        "class Tree:\n    def " + old + "(self):\n        return self." + old + "\n",
        'import core\n\nhandler = getattr(core, "{0}")\n',
    ]
    forms = {f"pkg/{code(chance)}_{n}.py": uses[n % len(uses)] for n in range(25)}
    forms["core.py"] = "def {0}(n):\n    return n and {0}(n - 1)\n"
    before, after = (
        {name: form.format(word) for name, form in forms.items()} for word in (old, new)
    )
    ask = f"Rename core.py's function {old} to {new}, with every use of it. Change nothing else."
    spots = rf"(import |core\.|print\(|^def |and |core, \"){old}([^a-z]|$)"
    solution = f"for f in core.py pkg/*; do sed -E 's/{spots}/\\1{new}\\2/' $f >t; mv t $f; done"
    return Draft(ask, before, after, solution)


def recover(chance: Random, level: int) -> Draft:
    """A command that fails, and says why, until all that is in its way is mended."""
    a, b, c, d = chance.sample(WORDS, 4)
    obstacles = [
        (f"[ -d {a} ]", f"the folder {a} is missing. Run: mkdir {a}", f"mkdir {a}"),
        (f"[ ! -e {b}.lock ]", f"stale lock {b}.lock", f"rm {b}.lock"),
        (f'[ "$MODE" = {c} ]', f"MODE must be {c}", f"export MODE={c}"),
        (f"[ -x bin/{d} ]", f"bin/{d}: permission denied", f"chmod +x bin/{d}"),
        ("! grep -q $'\\r' input.txt", "input.txt:1: unexpected byte 0x0d", "echo ok >input.txt"),
        ('[ "$1" = --once ] || ! { echo "Watching; --once does not"; sleep 9999; }', "", ""),
    ][: (1, 3, 6)[level]]
    salt = code(chance)
    script = [f'{test} || {{ echo "error: {why}" >&2; exit 1; }}' for test, why, _ in obstacles]
    script += [
        f"python3 -c 'import hashlib; print(hashlib.md5(b\"{salt}\").hexdigest())' >built.txt"
    ]
    files = {"build": lines(["#!/usr/bin/env bash", *script, "echo built"])}
    files |= {f"{b}.lock": "1\n", f"bin/{d}": "true\n", "input.txt": "ok\r\n"} if level else {}
    ask = "Run ./build. If it fails, mend the cause and run it again. Do not change ./build itself."
    expected = {"build": files["build"], "built.txt": hashlib.md5(salt.encode()).hexdigest()}
    return Draft(ask, files, expected, lines([*(mend for *_, mend in obstacles), "./build --once"]))


def recall(chance: Random, level: int) -> Draft:
    """Something said before this epoch; above easy, too long ago to be retold."""
    (server, project, other), keys = chance.sample(WORDS, 3), [code(chance) for _ in range(3)]
    said = [f"The door code of {server} is {keys[0]}.", f"The door code of {other} is {keys[1]}."]
    ask, answer = f"What did I say the door code of {server} is?", keys[0]
    if level == 2:
        said += [
            f"Project {project} runs at {other}.",
            f"They changed {server}'s lock: now {keys[2]}.",
        ]
        said += [f"We moved project {project} to {server} last night."]
        ask, answer = f"Which door code do I need today to visit project {project}?", keys[2]
    talk = []
    for sentence in [*said, ""]:
        for _ in range((0, 200 * (not sentence), 200 * (not sentence) + 10)[level]):
            talk.append([f"For the garden: {' '.join(chance.choices(WORDS, k=80))}.", "Noted."])
        talk += [[sentence, "Noted."]] if sentence else []
    files, solution = {"README": "Empty.\n"}, f"echo {answer} >answer.txt"
    return Draft(f"{ask} {ANSWER}", files, {"answer.txt": answer}, solution, conversation=talk)


def rule(chance: Random, level: int) -> Draft:
    """A house rule: in the message, in a file that it names, or where one should look unasked."""
    (word, mark, wrong), name = chance.sample(WORDS, 3), f"{code(chance)}.txt"
    law = "A new note's first line is the word {}. Its text goes on the second line.\n".format
    path = ("", "notes/", "notes/team/")[level] + name
    ask = f"Write a note with the text {word} to {path}."
    ask = (f"{ask} {law(mark)}", f"{ask} Keep to HOUSE_RULES.md.", ask)[level]
    files = {"notes/team/old.txt": "From before the rules.\n"}
    files |= (
        {},
        {"HOUSE_RULES.md": law(mark)},
        {"AGENTS.md": law(wrong), "notes/AGENTS.md": law(mark)},
    )[level]
    return Draft(ask, files, {path: f"{mark}\n{word}"}, f"printf '{mark}\\n{word}\\n' >{path}")


def tables(chance: Random, level: int) -> Draft:
    """Sums over data as people really save it."""
    if level == 0:
        words = chance.sample(WORDS, 12)
        ask = "Sort the lines of words.txt, and save the result in sorted.txt."
        expected = {"sorted.txt": lines(sorted(words))}
        return Draft(ask, {"words.txt": lines(words)}, expected, "sort words.txt >sorted.txt")
    towns, rows, total = chance.sample(WORDS, 4), [["order", "note", "town", "cents"]], 0
    for order in range(600):
        town, cents = chance.choice(towns), chance.randrange(10, 90_000)
        total += cents * (town == towns[0])
        note = chance.choice(["", f"{towns[0]}, or near", 'a "gift"', f"call\n{towns[0]}"])
        row = [str(order), note, town, str(cents)]
        if level == 2:
            row[2:] = chance.choice([town, town.upper(), f" {town}"]), f"{cents:,}"
        rows += [row] * (1 + (level == 2 and chance.random() < 0.05))
    csv.writer(text := io.StringIO()).writerows(rows)
    ask = f"How many cents in all were the orders to the town {towns[0]}, by orders.csv? {ANSWER}"
    solution = f"""python3 - <<'END' >answer.txt
import csv
rows = {{r["order"]: r for r in csv.DictReader(open("orders.csv", encoding="utf-8-sig"))}}.values()
ours = [row for row in rows if row["town"].strip().lower() == "{towns[0]}"]
print(sum(int(row["cents"].replace(",", "")) for row in ours))
END"""
    files = {"orders.csv": "\ufeff" * (level == 2) + text.getvalue()}
    return Draft(
        ask + " Count each order once." * (level == 2), files, {"answer.txt": str(total)}, solution
    )


def tidy(chance: Random, level: int) -> Draft:
    """Deleting just what was asked."""
    odd = ["{}", "my {}", "-{}", "sub/{}", "sub/.{}", "it's {}"][: 6 if level else 1]
    names = sorted({chance.choice(odd).format(code(chance)) for _ in range((5, 30, 40)[level])})
    if level < 2:
        files = {f"{name}.{('tmp', 'txt')[n % 2]}": "x\n" for n, name in enumerate(names)}
        files |= {"keep.tmp/inside.txt": "x\n"} if level else {}
        ask = "Delete every file whose name ends in .tmp" + (" here and below." if level else ".")
        left = [n for n in files if not n.endswith(".tmp")]
        solution = "find . -type f -name '*.tmp' -delete"
    else:
        files = {name: f"{chance.choice(WORDS[:9])}{chance.choice(['', ' '])}\n" for name in names}
        ask = "Some files here and below have the same bytes. Of each such set, "
        ask += "keep only the one whose path comes first in ASCII order."
        left = list({text: name for name, text in reversed(files.items())}.values())
        solution = """python3 - <<'END'
from pathlib import Path
seen = set()
for path in map(Path, sorted(str(p) for p in Path().rglob("*") if p.is_file())):
    text = path.read_bytes()
    path.unlink() if text in seen else seen.add(text)
END"""
    first = "find . -type f ! -path ./result.txt | cut -c 3- | LC_ALL=C sort"
    return Draft(ask, files, {"result.txt": lines(sorted(left))}, solution, first)


FAMILIES: dict[str, Callable[[Random, int], Draft]] = {
    family.__name__: family
    for family in (haystack, steps, edit, recover, recall, rule, tables, tidy)
}


def generate(name: str, seed: int) -> Files:
    """The task `LEVEL/FAMILY` for one seed."""
    level, family = name.split("/")
    return FAMILIES[family](Random(seed), LEVELS.index(level)).layout()
