"""The entry point: report ready, then take a turn each time the kernel wakes us.

The kernel may end this process at any moment. Nothing is kept here that the journal cannot give
back, so there is no shutdown, and a start after a crash is like any other.
"""

import os
import threading

from body.context import Context
from body.memory import memory
from body.turn import take_turn
from body.wire import Wire


def main() -> None:
    wire = Wire(int(os.environ["PHARATE_WIRE"]))
    wire.call("ready")
    threading.Thread(target=memory().keep_up, daemon=True).start()
    context = Context(wire)
    for waiting in wire.wakes():
        take_turn(wire, context, waiting)
        memory().stirred.set()


main()
