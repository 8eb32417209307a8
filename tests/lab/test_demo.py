import pytest


@pytest.mark.slow
def test_the_demo_shows_a_whole_life(unborn):
    shown = unborn.inv("demo")
    story = [
        "generation 1 has hardened",
        "types ✗",
        "rolled back to generation 1",
        "first said: My cat",
    ]
    assert sorted(story, key=shown.index) == story
    assert not unborn.journal.path.exists()
