"""`talk` in a terminal. `app` is the screen and keys, `transcript` the story, `prose` Markdown."""
