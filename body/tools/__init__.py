"""The model's tools. Each is a module with a DEFINITION and a `run(wire, ...)` that gives text.

To add one, write the module and list it in TOOLS. A tool raises ValueError to say that it failed.
`bash` and `mutate` must keep their names and inputs: the smoke run calls them.
"""

from body.tools import bash, edit, fact, mutate, query, recall
from body.wire import Json, Refused, Wire

TOOLS = {tool.DEFINITION["name"]: tool for tool in (bash, edit, mutate, recall, fact, query)}
DEFINITIONS = [tool.DEFINITION for tool in TOOLS.values()]
TYPES = {"string": str, "integer": int, "number": (int, float), "array": list, "boolean": bool}


def checked(name: str, given: Json) -> Json:
    """The arguments, if they fit the tool's schema. Models do get them wrong."""
    if name not in TOOLS:
        raise ValueError(f"There is no tool {name!r}; there are {', '.join(TOOLS)}.")
    schema = TOOLS[name].DEFINITION["input_schema"]
    arguments = {key: given[key] for key in schema["properties"] if given.get(key) is not None}
    for key, wanted in schema["properties"].items():
        needed = key in arguments or key in schema["required"]
        if needed and not isinstance(arguments.get(key), TYPES[wanted["type"]]):
            raise ValueError(f"{name} needs {key}, of type {wanted['type']}.")
    return arguments


def run(wire: Wire, name: str, given: Json) -> tuple[str, bool]:
    """A call's text, never blank, and whether it failed."""
    try:
        arguments = checked(name, given if isinstance(given, dict) else {})
        text = TOOLS[name].run(wire, **arguments)
    except (ValueError, OSError, Refused) as error:
        return str(error).strip() or "It failed.", True
    return text if text.strip() else "(no output)", False
