"""A provider without the SDK, for tests in which the line to the model is not what is tested.

Loading the SDK takes a second in each new kernel, which would be half of all the tests' time. This
sends the same request to the same server. `./inv test --all` does not use it, nor does a file
marked `sdk`.
"""

import asyncio
import json
import re
from contextlib import closing
from urllib.parse import urlsplit

SWITCH = "PHARATE_TEST_DIRECT_LINE"


def client(url, key):
    pass


async def call(url, key, request, hear, usage):
    from mechanisms.provider import failure

    data, where = json.dumps(request).encode(), urlsplit(url)
    head = f"POST /v1/messages HTTP/1.0\r\ncontent-length: {len(data)}\r\n"
    try:
        reader, writer = await asyncio.open_connection(where.hostname, where.port)
        with closing(writer):
            writer.write(f"{head}authorization: Bearer {key}\r\n\r\n".encode() + data)
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            length = re.search(r"content-length: (\d+)", head)[1]
            status, answer = int(head[9:12]), json.loads(await reader.readexactly(int(length)))
    except (OSError, EOFError) as error:
        return failure(url, 0, str(error))
    if status != 200:
        return failure(url, status, answer["error"]["message"])
    usage.update(answer["usage"])
    hear("".join(block.get("text", "") for block in answer["content"]))
    return {"message": answer}


def install(species):
    """Put this file in a species, to be used wherever SWITCH is set."""
    with open(__file__) as this:
        (species / "mechanisms/direct_line.py").write_text(this.read())
    with (species / "mechanisms/provider.py").open("a") as provider:
        print(f"if os.environ.get({SWITCH!r}):", file=provider)
        print("    from mechanisms.direct_line import call, client", file=provider)
    return species
