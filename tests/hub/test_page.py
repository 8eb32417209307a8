"""The dashboard in real Chromium."""

import os

import pytest

from lab.hub_client import chromium, chromium_path
from lab.stand_in import Answer, says
from tests.strings import Held, first, grow, write

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script></pre><b id=made>"

ABSENT = not (chromium_path() or os.environ.get("CI"))
pytestmark = [pytest.mark.sdk, pytest.mark.skipif(ABSENT, reason="Chromium is not installed")]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, shared, hub):
    """It must end having met no error, loaded nothing from elsewhere, and made no markup."""
    with browser.new_context() as context:
        page, wrong = context.new_page(), []
        page.on("pageerror", lambda error: wrong.append(error))
        page.on("console", lambda said: "401" in said.text or wrong.append(said.text))
        page.on("request", lambda r: r.url.startswith(hub.about["url"]) or wrong.append(r.url))
        page.on("dialog", lambda d: d.accept() if d.type == "confirm" else wrong.append(d.message))
        page.goto(hub.link)
        yield page
        assert wrong == []


def shows(page, selector, text):
    page.locator(selector).filter(has_text=text).last.wait_for()
    assert page.locator("main img, main script, #made").count() == 0


def test_a_conversation_by_keyboard_with_markup_as_text(page, shared, hub):
    shows(page, "#state", "idle")
    assert "token" not in page.url
    reply = f"**Bold** `code` {MARKUP} ![x](/x.png) [y](javascript:alert(3))\n\n" + "word " * 300
    first(shared, Answer(says(reply).content, pause=0.01))
    page.keyboard.type("Hello")
    page.keyboard.press("Shift+Enter")
    page.keyboard.insert_text(MARKUP)
    page.keyboard.press("Enter")
    shows(page, ".owner", f"Hello\n{MARKUP}")
    shows(page, "#draft", "**Bold**")
    shows(page, "#lines .agent", f"Bold code {MARKUP} ![x](/x.png) [y](javascript:alert(3))")
    assert page.locator("#lines strong").count() == 1 and page.locator("#lines a").count() == 0
    assert page.input_value("#text") == ""
    with Held(shared) as held:
        page.keyboard.type("Take your time\n")
        assert held.asked.wait(30)
        page.locator("#interrupt").wait_for()
        page.keyboard.press("Escape")
        shows(page, "#lines .agent", "interrupted")
    shared.journal.append("guest", "message", text=MARKUP, source=MARKUP)
    shows(page, ".guest", f"From {MARKUP}")
    shared.say(f"run: echo '{MARKUP}'")
    shows(page, ".call", f"→ {MARKUP}")
    assert page.locator("#draft").inner_text() == ""
    page.get_by_role("link", name="Memory").press("Enter")
    page.get_by_role("searchbox").wait_for()
    page.keyboard.type("onerror\n")
    shows(page, ".card", MARKUP)


def test_the_lineage_an_accept_and_the_way_back(page, shared, hub):
    write(shared, "body/<img src=x onerror=alert(4)>.txt", f"{MARKUP}\u202e\n")
    grow(shared, MARKUP)
    shared.configure(approve=True)
    write(shared, "body/second.txt", MARKUP)
    with shared.start("mutate", "--why", "The second") as asking:
        page.get_by_role("link", name="A change waits").click()
        shows(page, ".diff", f"+{MARKUP}")
        page.get_by_role("button", name="Accept").click()
        assert asking.wait(60) == 0
    shared.configure(approve=None)
    shows(page, ".good", "Generation 2 has hardened")
    page.get_by_role("link", name="Lineage").click()
    page.locator(".tree a").filter(has_text=MARKUP).press("Enter")
    shows(page, "dd", MARKUP)
    shows(page, ".diff", "body/<img src=x onerror=alert(4)>.txt")
    shows(page, ".diff", "\\u202e")
    shows(page, "dd", "smoke")
    page.get_by_role("button", name="Go back").click()
    shows(page, "h2", "Generation 1, which runs")
    assert shared.state.current["number"] == 1


def experiments(one):
    """The lines of a small evolution and of an `improve` run, as those commands write them."""

    def note(kind, /, **fields):
        return one.journal.append("owner", f"experiment.{kind}", **fields)["seq"]

    about = {"experiment": note("started", kind="evolve", model="m", lineages=1, drift=False)}
    point = {"arm": "start", "generation": 0, "cycle": 0, "tokens": 0, "commit": "a"}
    note("tried", **about, arm="select 1", cycle=1, outcome="kept", why="A rule")
    note("climbed", **about, points=[point, point | {"arm": "select 1", "generation": 1}])
    for n in range(12):
        note("audited", **about, n=n, scores=[n % 2, 1])
    about = {"experiment": note("started", kind="improve", model="m", project=MARKUP)}
    found = {"before": 9, "after": 7, "pairs": 3}
    note(
        "tried",
        **about,
        **found,
        arm="speed",
        cycle=1,
        outcome="kept",
        verdict="better",
        why=MARKUP,
    )
    result = found | {"goal": "speed", "unit": "s", "interval": [-3, -1], "lower": True}
    note("ended", **about, tokens=0, results=[result])


def test_figures_and_experiments_fit_a_phone_in_light_and_dark(page, shared, hub):
    experiments(shared)
    evolved, improved = (each["experiment"] for each in hub.ask("experiments"))
    shared.say("x" * 500)
    page.set_viewport_size({"width": 360, "height": 640})
    for view, selector, text in [
        ("figures", ".card:has(circle)", "Latency"),
        ("figures", ".card:has(rect)", "Tokens a day"),
        ("experiments", "a.card", "speed: 9 to 7 s"),
        (f"experiments/{evolved}", ".card:has(.interval)", "Audit score by generation"),
        (f"experiments/{improved}", ".card", MARKUP),
        ("lineage", "h2", "which runs"),
        ("talk", ".owner", "xxx"),
    ]:
        page.evaluate(f"location.hash = '{view}'")
        shows(page, selector, text)
        boxes = page.locator("html, nav, #view, #scroller")
        assert boxes.evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)"), view
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.locator("body").evaluate("e => getComputedStyle(e).backgroundColor"))
    assert len(colours) == 2


def test_a_reload_keeps_the_token_and_without_one_it_is_locked(page, shared, hub):
    page.reload()
    shows(page, "#state", "generation")
    page.evaluate("localStorage.clear()")
    page.reload()
    shows(page, "h2", "locked")
    assert page.locator(".line:visible").count() == 0
    page.keyboard.type(f"{hub.link}\n")
    shows(page, "#state", "generation")
