"""The agent. Start reading at __main__.py, then turn.py."""
