"""Journal lines in the owner's words."""

import json

from kernel import Event, State, cost
from owner.screen import one_line

NEWS = {  # the kernel's and the owner's lines that are shown in the conversation, and how
    "generation.hardened": "good",
    "generation.rolled_back": "bad",
    "mutation.rejected": "bad",
    "mutation.held": "wait",
    "species.seen": "wait",
    "kernel.promoted": "good",
    "offer.prepared": "wait",
    "message.set_aside": "bad",
    "body.failed": "bad",
    "kernel.stalled": "wait",
    "kernel.recovered": "wait",
    "experiment.ended": "good",
    "peer.sent": "step",
    "peer.delayed": "wait",
    "flow.delayed": "wait",
    "flow.stopped": "bad",
    "flow.refused": "bad",
}


def motive(given: object) -> str:
    match given:
        case {"problem": problem, "evidence": evidence, "expectation": expectation}:
            return f"{problem}\nEvidence: lines {evidence}\nExpected: {expectation}"
    return str(given)


def call(event: Event) -> str:
    match event.get("input"):
        case {"command": main} | {"path": main} | {"problem": main} | {"text": main}:
            return f"{event.get('name')}: {main}"
        case given:
            return f"{event.get('name')}: {json.dumps(given, ensure_ascii=False)}"


def generation(state: State, commit: object) -> str:
    known = state.lineage.get(str(commit))
    return f"generation {known['number']}" if known else str(commit)[:8]


def points(mean: float, low: float, high: float) -> str:
    return f"{100 * mean:+.0f} points (95% interval {100 * low:+.0f} to {100 * high:+.0f})"


def finding(found: Event) -> str:
    if "after" in found:  # of the owner's own metric
        pairs = f" in {found['pairs']} pairs" if "pairs" in found else ""
        return f"{found['verdict']}{pairs}, {found['before']:.6g} to {found['after']:.6g}"
    effect = points(found["effect"], *found["interval"])
    return f"{found['verdict']} after {found['pairs']} pairs, {effect}"


def improvement(found: Event) -> str:
    """What a night has to show for one goal."""
    if not found["pairs"]:
        return f"{found['before']:.6g} {found['unit']}".strip()
    low, high = found["interval"]
    words = f"{found['before']:.6g} to {found['after']:.6g} {found['unit']}".strip()
    how = f"95% interval of the change {low:+.3g} to {high:+.3g}, from {found['pairs']} fresh pairs"
    sign = -1 if found.get("lower", found["after"] < found["before"]) else 1
    doubt = "; so no gain is shown" * (min(sign * low, sign * high) <= 0)
    return f"{words} ({how if found['pairs'] > 1 else 'measured afresh; it is steady'}{doubt})"


def attempt(tried: Event, width: int) -> str:
    """One cycle of an experiment: what was tried, and what came of it."""
    outcome = tried["outcome"]
    if outcome == "refused":
        outcome += f" at {tried['gate']}: {one_line(tried['output'][-width:], width)}"
    elif "miss" in tried or "verdict" in tried:
        outcome += f": {one_line(tried['miss'], width) if 'miss' in tried else finding(tried)}"
    return f"{one_line(tried['why'], 2 * width)} -> {outcome}" if tried["why"] else outcome


def describe(event: Event, state: State) -> str:
    get, which = event.get, generation(state, event.get("commit"))
    match event["by"], event["type"]:
        case _, "message" | "fact.noted":
            return f"(from {get('source')}) {get('text')}" if get("source") else str(get("text"))
        case "owner", "interrupt":
            return "The owner interrupted."
        case "body", "reply":
            return str(get("text"))
        case "body", "tool.called":
            return call(event)
        case "body", "tool.result":
            return f"{'failed: ' if get('error') else ''}{get('text')}"
        case "body" | "owner", "mutation.asked":
            return f"Asked to mutate to {str(get('commit'))[:8]}: {motive(get('motive'))}"
        case "kernel", "gate.passed":
            return f"Passed {get('gate')} in {get('ms')} ms."
        case "kernel", "mutation.held":
            return (
                f"It is through the gates, and waits for you: ./inv accept {str(get('commit'))[:8]}"
            )
        case "owner", "accept":
            return f"The owner said {'yes' if get('yes') else 'no'} to request {get('ask')}."
        case "kernel", "mutation.rejected":
            return f"Refused at the gate {get('gate')}:\n{get('output')}"
        case "kernel", "generation.promoted":
            return f"Promoted: {which} is on probation." if get("ask") else f"Born as {which}."
        case "kernel", "generation.ready" | "generation.hardened" as kind:
            return f"{which.capitalize()} {'is ready' if 'ready' in kind else 'has hardened'}."
        case "kernel" | "owner", "generation.rolled_back":
            return f"Rolled back to {which}. {get('reason')}\n{get('stderr', '')}".strip()
        case "body", "fact.stated":
            return str(get("rule") or f"{get('subject')} {get('relation')} {get('value')}")
        case "kernel", "body.failed":
            return f"The body failed. {get('reason')}\n{get('stderr')}".strip()
        case "kernel", "message.set_aside":
            return f"Line {get('message')} kept crashing the agent, and was set aside."
        case "kernel", "kernel.stalled" | "kernel.recovered":
            return f"{get('reason')} {get('detail', '')}".strip()
        case "kernel", "model.answered" | "model.dropped" | "model.refused":
            return f"{get('model')}: {cost(get('usage') or {}):,} tokens in {get('ms')} ms"
        case "kernel", "species.seen":
            waits = f" It waits for you: ./inv accept {str(get('commit'))[:8]}" * get("waits", 0)
            return f"The species is at {str(get('commit'))[:8]}.{waits}"
        case "kernel", "kernel.promoted":
            return f"The kernel of {str(get('commit'))[:8]} runs."
        case "owner", "offer.prepared":
            return "An offer waits for you: ./inv offer"
        case "kernel", "request.answered" | "species.taken":
            return str(get("text"))
        case "kernel", "model.lent":
            return f"{cost(event['usage']):,} tokens for experiment {get('experiment')}"
        case "owner", "experiment.tried":
            return f"{get('arm')}, cycle {get('cycle')}: {attempt(event, 200)}"
        case "owner", "experiment.ended" if "results" in event:
            return "\n".join(f"{each['goal']}: {improvement(each)}" for each in event["results"])
        case "owner", "experiment.ended":
            return str(get("conclusion") or finding(event))
        case "owner" | "kernel", "peer.sent":
            return f"To {', '.join(event['to'].values())}: {get('text')}"
        case "owner", "peer.delayed":
            return f"Messages wait for {get('name')}. {get('reason')}"
        case "owner", kind if kind.startswith("flow.") and "text" in event:
            return f"Flow {event['flow']}: {get('text')}" if "flow" in event else event["text"]
    stamps = ("seq", "ts", "gen", "by", "type", "state")
    return json.dumps({k: v for k, v in event.items() if k not in stamps}, ensure_ascii=False)
