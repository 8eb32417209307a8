"""The commands as an owner types them, and what bad input gets."""

import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tasks
from kernel import Refusal
from lab.server import MODEL
from lab.stand_in import says
from lab.throwaway import commit_all
from owner import cli
from owner.screen import inert
from owner.settings import address
from tests.strings import complaint, write

pytestmark = pytest.mark.sdk


def test_with_no_settings_it_is_born_on_the_stand_in_and_a_real_model_gets_the_letter(unborn):
    (unborn.individual.config / "settings.toml").unlink()
    assert unborn.status()["generation"] is None
    said = unborn.inv("up")
    assert "a script, not a model" in said and "./inv setup" in said
    assert unborn.inv("talk", typed="hello\n").startswith("[stand-in]")
    assert unborn.model.requests == []
    for _ in range(2):
        unborn.inv("setup", "--url", unborn.model.url, "--model", MODEL)
        unborn.say("hello")
    letters = [line for line in unborn.lines("message") if line.get("source") == "LETTER.md"]
    assert [line["letter"] for line in letters] == ["stand-in", MODEL]


def test_setup_takes_an_address_and_a_key_as_people_give_them(unborn):
    unborn.model.key, unborn.model.window = "sk-test", 50_000
    (key := unborn.folder / "key").write_bytes(b"\xef\xbb\xbfsk-test\r\n")
    typed = unborn.model.url.removeprefix("http://") + "/v1/"
    done = unborn.attempt("setup", "--url", typed, "--model", MODEL, "--key-file", key)
    assert done.returncode == 0 and "Warning" not in done.stderr
    chosen = unborn.individual.settings()
    assert (chosen.url, chosen.window) == (unborn.model.url, 50_000)
    assert unborn.individual.key_file(chosen.url).stat().st_mode & 0o777 == 0o600
    unborn.model.script = lambda _: says("I call no tools.")
    done = unborn.attempt("setup", "--url", typed, "--model", MODEL, "--window", "9000")
    assert done.returncode == 0 and "tool probe failed" in done.stderr
    assert unborn.individual.settings().window == 9000
    unborn.model.tells_window = False
    unborn.inv("setup", "--url", typed, "--model", MODEL)
    assert unborn.individual.settings().window == 32_768
    loaded = [
        {"name": name, "context_length": len(name) * 200} for name in ("x", f"{MODEL}:latest")
    ]
    unborn.model.pages["/api/ps"] = {"models": loaded}  # as Ollama tells it
    unborn.inv("setup", "--url", typed, "--model", MODEL)
    assert unborn.individual.settings().window == loaded[1]["context_length"]


def test_a_wrong_address_model_or_key_changes_nothing(unborn):
    before, url = unborn.individual.settings(), unborn.model.url
    (key := unborn.folder / "key").write_text("sk-mistyped")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nobody = f"127.0.0.1:{closed.getsockname()[1]}"
        assert "no whole answer" in complaint(unborn, "setup", "--url", nobody, "--model", MODEL)
    assert "no such model" in complaint(unborn, "setup", "--url", url, "--model", "other")
    unborn.model.key = "sk-test"
    said = complaint(unborn, "setup", "--key-file", key)
    assert "refused the key" in said and "sk-mistyped" not in said
    assert "cannot be read" in complaint(unborn, "setup", "--key-file", "missing")
    assert "both --url and --model" in complaint(unborn, "setup", "--url", url)
    assert unborn.individual.settings() == before and unborn.individual.key(url) == ""


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("api.example.com/v1", "https://api.example.com"),
        (" HTTPS://Example.com/api/v1/messages ", "https://example.com/api"),
        ("localhost:8080/", "http://localhost:8080"),
        ("localhost.example.com", "https://localhost.example.com"),
    ],
)
def test_addresses_are_tidied(typed, meant):
    assert address(typed) == meant


@given(st.text("ahv1:/.@[] ?"))
def test_any_address_is_tidied_for_good_or_refused(typed):
    try:
        tidy = address(typed)
    except Refusal:
        return
    assert tidy.startswith("https://") and not tidy.endswith("/")


@given(st.text(st.characters() | st.sampled_from("\x1b\x9b\r\ud800\u202e")))
def test_no_text_can_act_on_the_screen(text):
    assert not set(inert(text).encode().decode()) & set("\x1b\x9b\r\0\x07\x08\u202e")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("url = ", "cannot be read as TOML"),
        ("day_token = 5", "unknown key 'day_token'"),
        ('window = "8k"', "window must be a whole number"),
        ("turn_calls = 0", "above 0"),
        ('model = "m"', "no url"),
    ],
)
def test_broken_settings_are_one_sentence(unborn, text, cause):
    (unborn.individual.config / "settings.toml").write_text(text)
    assert cause in complaint(unborn, "up") and cause in complaint(unborn, "status")


def test_settings_read_the_same_however_they_were_saved(unborn):
    path, clean = unborn.individual.config / "settings.toml", unborn.individual.settings()
    text = path.read_text().replace("window", "Window").replace("\n", "\r\n\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    assert unborn.individual.settings() == clean
    path.write_text(text.replace(clean.url, f"{clean.url.removeprefix('http://')}/v1/"))
    assert unborn.individual.settings() == clean
    path.write_text(f'{text}effort = "lwo"')
    assert "effort is one of low" in complaint(unborn, "status")


def test_settings_broken_while_it_runs_stall_it_until_they_are_mended(shared):
    path = shared.individual.config / "settings.toml"
    good = path.read_text()
    path.write_text("url = ")
    seq = shared.send("hello")
    assert "TOML" in shared.wait("kernel.stalled", seq)["reason"]
    path.write_text(good)
    assert "hello" in shared.reply_to(seq)["text"]


def test_talk_prints_each_reply_in_order(shared):
    replies = shared.inv("talk", typed="\ufeffone\r\n\r\n--two\nthree").splitlines()
    assert [reply.split()[-1] for reply in replies] == ["one", "--two", "three"]


def test_a_100_mb_message_is_refused(shared):
    assert "at most 1 MB" in complaint(shared, "talk", typed="x" * (100 << 20))


def test_reports_print_nothing_but_json(shared):
    status = shared.status()
    assert status["running"] and status["workspace"] == str(shared.workspace)
    assert status["tokens_today"] > 0 and f"of {status['day_tokens']:,} tokens" in shared.inv(
        "status"
    )
    assert json.loads(shared.inv("history", "--json"))[0]["generation"] == 0
    assert json.loads(shared.inv("show", "--json", "0"))["commit"] == status["commit"]
    assert json.loads(shared.inv("log", "--json", "--limit", "0")) == shared.lines()
    assert "failed" not in [found["result"] for found in json.loads(shared.inv("doctor", "--json"))]


def test_words_are_arguments_and_never_further_commands(shared):
    assert "no generation 'down'" in complaint(shared, "show", "down")
    assert "unrecognized arguments: down" in complaint(shared, "status", "down")
    assert "Did you mean ./inv status?" in complaint(shared, "stauts")
    assert shared.status()["running"]


def test_every_command_has_help_with_an_example(shared):
    assert "Example: ./inv back 2" in shared.inv("back", "--help")
    for name, task in tasks.TASKS.items():
        shown = cli.parser_for(name, task, "./inv ").format_help()
        assert f"./inv {name}" in shown.partition("Example:")[2]


def test_the_commit_message_is_the_motive_and_a_wish_is_the_agents_work(one):
    write(one, "body/note.txt", "x")
    commit = commit_all(one.workspace, "Keep a note")
    one.inv("mutate")
    one.inv("mutate", "--wish", "run: echo y > body/note.txt\nmutate: as wished")
    history = json.loads(one.inv("history", "--json"))
    assert (history[1]["commit"], history[1]["motive"]) == (commit, "Keep a note")
    assert (history[2]["by"], history[2]["outcome"]) == ("body", "hardened")
    done = one.attempt("mutate", "--wish", "Be wiser.")
    assert done.returncode == 1 and "did not ask" in done.stderr
