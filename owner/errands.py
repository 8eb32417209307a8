"""The attendant's fixed list. usage: python -m owner.errands SEQ, the line that asks."""

import asyncio
import sys

from kernel import Event, Refusal
from owner import attendant, reading, score
from owner.individual import Individual
from owner.peers import book
from owner.species import pins, taking

WAITS = "It is prepared, and nothing has left. Tell your owner, who can see it with ./inv offer."


async def do(individual: Individual, line: Event) -> Event:
    if line["type"] == "kernel.promoted":
        return taking.call_on_agent(individual, await taking.merged(individual, 0))
    subject, text = (str(line.get(key) or "").strip() for key in ("subject", "text"))
    match line.get("what"):
        case "update":
            return await taking.take(individual, line["seq"])
        case "pin":
            what, version = [*subject.split(), "", ""][:2]
            return {"text": pins.pin(individual, what, version)[1]}
        case "score":
            return {"text": score.score(individual, subject, 1, False)[1]}
        case "send":
            return {"text": book.send(individual, subject, text, by_agent=True)}
        case "offer":
            from owner.species import offer

            await offer.prepare(individual, subject, text)
        case "report":
            from owner.species import fault

            await fault.prepare(individual, subject, text)
        case _:
            raise Refusal("what is update, pin, score, send, offer or report.")
    return {"text": WAITS}


if __name__ == "__main__":
    one = Individual()
    one.journal.read()
    asked = reading.line(one.journal, int(sys.argv[1]))
    try:
        attendant.answer(one, asked, asyncio.run(do(one, asked)))
    except (Refusal, OSError) as error:
        sys.exit(str(error))
