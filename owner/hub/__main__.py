"""The hub as the attendant runs it. It ends when its input does."""

import sys

from kernel import Refusal
from owner import environment

try:
    environment.need("hub")
    from owner.hub import server

    server.attended()
except (Refusal, OSError) as error:
    sys.exit(str(error))
