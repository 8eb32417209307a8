"""What the Messages API refuses, so that the stand-in is as strict as the real thing."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

MAX_OUTPUT = 128_000
FIELDS = {"model", "max_tokens", "messages", "system", "tools", "tool_choice", "stop_sequences"}
FIELDS |= {"cache_control", "stream", "thinking", "output_config", "metadata"}
BLOCKS = {  # type: (role, required fields, other fields)
    "text": ("", {"text"}, {"citations"}),
    "image": ("user", {"source"}, set()),
    "document": ("user", {"source"}, {"title", "context", "citations"}),
    "tool_result": ("user", {"tool_use_id"}, {"content", "is_error"}),
    "tool_use": ("assistant", {"id", "name", "input"}, {"caller"}),
    "thinking": ("assistant", {"thinking", "signature"}, set()),
    "redacted_thinking": ("assistant", {"data"}, set()),
}


class Invalid(Exception):
    """The real API would answer 400 with this text."""


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise Invalid(otherwise)


def blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def turns(request: Json) -> list[tuple[str, list[Json]]]:
    """The conversation, with neighbours of one role merged as the API merges them."""
    merged: list[tuple[str, list[Json]]] = []
    for message in request["messages"]:
        if not merged or merged[-1][0] != message["role"]:
            merged.append((message["role"], []))
        merged[-1][1].extend(blocks(message["content"]))
    return merged


def tokens(request: Json) -> int:
    prompt = [request.get(part) for part in ("system", "tools", "messages")]
    return len(json.dumps(prompt, ensure_ascii=False).encode()) // 4


def prefixes(request: Json) -> Iterator[tuple[Json | None, str]]:
    """Each thinking block with a hash of all before it; then None, with a hash of the whole."""
    digest = hashlib.sha256()
    fixed = [*blocks(request.get("system", [])), *request.get("tools", [])]
    for role, content in [("fixed", fixed), *turns(request)]:
        for block in content:
            if block.get("type") == "thinking":
                yield block, digest.hexdigest()
            else:  # cache markers may move
                plain = {key: value for key, value in block.items() if key != "cache_control"}
                digest.update(json.dumps([role, plain], sort_keys=True).encode())
    yield None, digest.hexdigest()


def seal(prefix: str, thought: str) -> str:
    return hashlib.sha256(f"{prefix}{thought}".encode()).hexdigest()[:16]


def think(request: Json, thought: str) -> Json:
    """A thinking block that is valid only after this very request, and its last thought."""
    *earlier, (_, prefix) = prefixes(request)
    before = (earlier[-1][0] or {})["signature"][:16] if earlier else ""
    return {"type": "thinking", "thinking": thought, "signature": seal(prefix, thought) + before}


def check_thinking(request: Json) -> None:
    before = None
    for block, prefix in prefixes(request):
        if block:
            own, follows = block["signature"][:16], block["signature"][16:]
            need(own == seal(prefix, block["thinking"]), "A thinking block's prefix has changed.")
            need(before in (None, follows), "A thinking block was removed from the middle.")
            before = own
    if (budget := request.get("thinking", {}).get("budget_tokens")) is not None:
        need(1024 <= budget < request["max_tokens"], "budget_tokens is out of range.")


def check_block(role: str, block: Json) -> None:
    need(block["type"] in BLOCKS, f"Unknown block type {block['type']!r}.")
    speaker, required, optional = BLOCKS[block["type"]]
    need(speaker in ("", role), f"A {block['type']} block cannot be in a {role} turn.")
    known = {"type", "cache_control", *required, *optional}
    need(required <= set(block) <= known, f"A {block['type']} block has fields {sorted(block)}.")
    if block["type"] == "text":
        need(block["text"].strip(), "Text blocks must contain non-whitespace text.")
        need(role == "assistant" or not block.get("citations"), "User text takes no citations.")
    elif block["type"] == "tool_use":
        need(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "A tool_use id has a bad character.")
        need(isinstance(block["input"], dict), "A tool_use input must be an object.")
    elif block["type"] == "tool_result":
        need(block.get("content") or not block.get("is_error"), "An error result cannot be empty.")
        for part in block["content"] if isinstance(block.get("content"), list) else ():
            check_block(role, part)


def check_conversation(request: Json) -> None:
    need(1 <= len(request["messages"]) <= 100_000, "There must be 1 to 100,000 messages.")
    for message in request["messages"]:
        need(set(message) == {"role", "content"}, "A message has a role and a content.")
        need(message["role"] in ("user", "assistant"), f"Unknown role {message['role']!r}.")
        need(message["content"], "A message cannot be empty.")
    conversation, seen, unanswered = turns(request), set[str](), list[str]()
    need(conversation[0][0] == "user", "The first message must be the user's.")
    need(conversation[-1][0] == "user", "This model does not take a prefilled answer.")
    for role, content in conversation:
        for block in content:
            check_block(role, block)
        results = [block["tool_use_id"] for block in content if block["type"] == "tool_result"]
        matched = sorted(results) == sorted(unanswered)
        need(matched, "Each tool_use needs one tool_result in the next turn, and no other.")
        first = all(block["type"] == "tool_result" for block in content[: len(results)])
        need(first, "Tool results must come before any text.")
        unanswered = [block["id"] for block in content if block["type"] == "tool_use"]
        unique = seen.isdisjoint(unanswered) and len(set(unanswered)) == len(unanswered)
        need(unique, "tool_use ids must be unique.")
        seen.update(unanswered)


def check_tools(request: Json) -> None:
    names = [tool["name"] for tool in request.get("tools", [])]
    need(len(set(names)) == len(names), "Tool names must be unique.")
    for tool in request.get("tools", []):
        need(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", tool["name"]), "A tool's name is not allowed.")
        need(tool["input_schema"]["type"] == "object", "A tool's schema must be of type object.")
    choice = request.get("tool_choice", {"type": "auto"})["type"]
    need(choice in ("auto", "none"), "This model does not take a forced tool_choice.")


def check_cache(request: Json) -> None:
    parts = [*request.get("tools", []), *blocks(request.get("system", []))]
    parts += [*(block for _, content in turns(request) for block in content), request]
    lives = [part["cache_control"].get("ttl", "5m") for part in parts if "cache_control" in part]
    need(len(lives) <= 4, "At most 4 blocks may have cache_control.")
    need(lives == sorted(lives), "A 1h cache marker cannot follow a 5m one.")


def check(request: Json, window: int) -> None:
    try:
        need(set(request) <= FIELDS, f"Unknown fields: {sorted(set(request) - FIELDS)}.")
        need(isinstance(request["model"], str), "model must be a string.")
        longest = request["max_tokens"]
        need(type(longest) is int and 0 <= longest <= MAX_OUTPUT, "max_tokens is out of range.")
        size = tokens(request)
        for block in blocks(request.get("system") or []):
            check_block("user", block)
        for rule in (check_conversation, check_tools, check_cache, check_thinking):
            rule(request)
    except UnicodeEncodeError:
        raise Invalid("The request has an unpaired surrogate.") from None
    except (KeyError, TypeError, AttributeError) as error:
        raise Invalid(f"A field is missing or of the wrong type: {error!r}.") from None
    need(size <= window, f"prompt is too long: {size} tokens > {window} maximum")
