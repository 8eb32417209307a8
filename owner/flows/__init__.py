"""What the owner wants done on an event or a schedule. docs/flows.md is the guide.

rules     flows.toml
book      what has fired, and how far each firing has come: a fold of the journal
trigger   deciding when a flow fires, inside the hub
steps     carrying a firing out
command   `./inv flows`
"""
