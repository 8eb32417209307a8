"""`talk` and the first start, in a real pseudo-terminal."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernel import Refusal
from lab.pseudo_terminal import window
from lab.server import MODEL
from lab.stand_in import Answer, says
from owner.terminal.prose import MAX_OPEN, Prose
from owner.wizard import tokens
from tests.strings import Held, complaint, first

pytestmark = pytest.mark.sdk


@pytest.fixture
def screen(shared):
    with window(shared, "talk") as screen:
        screen.see("tokens today")
        yield screen


def slowly(text, **more):
    return Answer(says(text).content, pause=0.05, **more)


def test_a_reply_streams_as_markdown_and_one_can_type_meanwhile(shared, screen):
    first(shared, slowly("**Bold** and <tag>.\n\n- item\n\n" + "filler " * 300 + "\n\nThe end."))
    screen.type("Tell me.\r")
    screen.see("• item")
    screen.type("my next")
    assert "The end." not in screen.see("> my next") and "Esc interrupts" in screen.text()
    shared.until(lambda: screen.read(0) or not shared.state.waiting)
    text = screen.see("/help")
    assert (
        text.count("Bold and <tag>.") == text.count("The end.") == 1 and text.count("filler") == 300
    )
    assert re.search(rf"> my next\ngen 0 · {MODEL} · [\d,]+ tokens today", text)
    assert b"\x1b[?1049h" not in screen.raw  # the scrollback stays the terminal's own


def test_a_broken_stream_is_not_shown_as_whole(shared, screen):
    first(shared, slowly("Half " * 60, breaks="drop"))
    screen.type("Try.\r")
    assert re.search(r"(?s)Half.*\(cut off\).*Trying again.*I heard", screen.see("] Try."))


def test_a_tool_call_is_one_line_that_expands(screen):
    screen.type("run: seq 7001 7003; exit 4\r")
    assert re.search(
        r"✗ bash: seq 7001 7003; exit 4 #\d+ → \[Exit status 4\]", screen.see("✗ bash")
    )
    screen.type("\x0f")
    screen.see("command: seq 7001 7003; exit 4\n    7001\n    7002")


@pytest.mark.parametrize(("text", "sign"), [("Go on.", "ramble"), ("run: sleep 600", "… bash")])
def test_esc_interrupts_and_leaves_a_valid_conversation(shared, screen, text, sign):
    first(shared, *[slowly("ramble " * 9000)] * (sign == "ramble"))
    seq = shared.state.seq
    screen.type(f"{text}\r")
    screen.see(sign)
    screen.type("\x1b")
    assert "interrupted" in shared.wait("reply", seq)["text"]
    assert shared.say("next").endswith("next")


def test_several_lines_a_paste_and_the_history(shared, screen):
    seq = shared.state.seq
    screen.type("one\\\rtwo\nthree\x1b\rfour\r\x1b[200~a\rb\x1b[201~\r/etc/hosts is a path\r")
    screen.see("] /etc/hosts")
    screen.type("\x1b[A")
    screen.see("> /etc/hosts is a path\ngen")
    sent = [line["text"] for line in shared.lines("message", seq)]
    assert sent == ["one\ntwo\nthree\nfour", "a\nb", "/etc/hosts is a path"]


def test_slash_commands_complete_and_run_the_tasks(shared, screen):
    screen.type("/sta\t\r")
    screen.see(f"workspace   {shared.workspace}"[:40])
    screen.type("/back\r")
    screen.see("Cannot go back 1")
    screen.type("/help\r")
    assert "/recall" in screen.see("/doctor")
    screen.type("/histroy\r")
    screen.see("Did you mean /history?")


def test_ctrl_c_detaches_and_attaching_shows_what_was_missed(shared, screen):
    with Held(shared), window(shared, "talk") as other:
        screen.type("while away\r")
        other.see("> while away")
        for each in (screen, other):
            each.type("\x03")
            assert each.wait() == 0 and "keeps running" in each.text()
    shared.rest()
    with window(shared, "talk") as again:
        assert re.search(r"(?s)since you left.*\] while away", again.see("] while away"))


def test_no_escape_reaches_the_screen_and_no_colour_means_none(shared):
    evil = "\x1b]0;title\x07 \x1b[2J \x9b31m &#27;[5m [x](http://a/\x1b[7m)\n\n```\n\x1b[8m\n```\nDone."
    first(shared, slowly(evil))
    with window(shared, "talk", columns=60, NO_COLOR="1") as screen:
        screen.see("tokens today")
        screen.type("Go.\r")
        assert "\\x1b[2J" in screen.see("Done.")
        screen.type("run: printf '\\033]0;title\\a'\r")
        screen.see("✓ bash: printf")
        screen.resize(100)
        screen.type("\x0f" + "wide " * 18 + "\r")
        screen.see("> " + "wide " * 17)
        assert not re.search(rb"\x1b\]|\x07|\x1b\[2J|\xc2\x9b|\x1b\[[578]m", screen.raw)
        assert not re.search(rb"\x1b\[(\d+;)*(3[0-8]|9[0-7])[;m]", screen.raw)


def test_a_mutation_shows_live_waits_for_an_accept_and_the_terminal_outlives_a_restart(one):
    one.inv("setup", "--approve")
    with window(one, "talk") as screen:
        screen.see("tokens today")
        for answer in ("--no", ""):
            seq = one.state.seq
            screen.type(f"run: echo {seq} > body/note.txt\nmutate: I forget\r")
            commit = one.wait("mutation.held", seq)["commit"][:8]
            screen.see(f"waits for you: /accept {commit}")
            assert one.status()["generation"] == 0 and f"+{seq}" in one.inv("accept")
            assert "not 0000" in complaint(one, "accept", "0000")
            screen.type(f"/accept {commit} {answer}\r")
            screen.see("The owner said no." if answer else "◆ Generation 1 has hardened.")
            one.rest()
        text = screen.see("gen 1 ·")
        assert re.search(r"(?s)1 file, \+1 -0\n  I forget.*✓ smoke +\d+ ms.*is on probation", text)
        one.inv("down")
        screen.see("down: /up")
        screen.type("/up\rAre you back?\r")
        screen.see("] Are you back?")


def test_the_first_start_asks_explains_a_failure_and_never_echoes_the_key(unborn):
    (unborn.individual.config / "settings.toml").unlink()
    unborn.model.key, unborn.model.tells_window = "sk-right", False
    with window(unborn, "up") as screen:
        for number, key in enumerate(("sk-wrong", "sk-right"), 1):
            for question, typed in (("Choose", "2"), ("Address:", unborn.model.url[7:] + "/v1/")):
                screen.until(lambda text, question=question, n=number: text.count(question) == n)
                screen.type(f"{typed}\r")
            screen.type(f"{MODEL}\r")
            screen.until(lambda text, n=number: text.count("Key (not shown") == n)
            screen.type(f"{key}\r")
        screen.see("does not tell its window")
        screen.type("40k\r")
        screen.see("in a day")
        screen.type("lots\r1.5M\r\r")
        assert screen.wait() == 0
        text = screen.text()
    assert (
        "refused the key" in text
        and "not a count" in text
        and "is up" in text
        and "sk-" not in text
    )
    chosen = unborn.individual.settings()
    assert (chosen.window, chosen.day_tokens, chosen.approve) == (40_000, 1_500_000, False)


def test_counts_read_as_people_type_them_or_not_at_all():
    assert [tokens(t) for t in ("2M", " 1.5 m", "500k", "1,000", "1 000 000")] == [
        *(2_000_000, 1_500_000, 500_000, 1000, 1_000_000)
    ]
    for doubtful in ("1.000", "1,5M", "0", "-5", ""):
        with pytest.raises(Refusal):
            tokens(doubtful)


@given(st.lists(st.sampled_from(["word ", "\n", "\n\n", "```\n", "| a ", "x" * 700]), max_size=60))
def test_streamed_markdown_loses_nothing_and_keeps_little_open(pieces):
    prose, parts = Prose(), []
    for piece in pieces:
        parts += prose.feed(piece)
        assert len(prose.open) < 7 * MAX_OPEN
    drawn = "".join(text for text, _ in [*parts, *prose.finish()])
    assert re.sub(r"[\s`]", "", drawn) == re.sub(r"[\s`]", "", "".join(pieces))
