"""The hub: one optional process that follows the journal and appends to it. See docs/hub.md.

place          where it listens, and whether it runs; needs no extra
server         the process
guard          who may ask what
api, shapes    REST, and the shapes of its answers
feed           new lines, for any number of followers
views          what the page shows beyond the commands' reports
tools          MCP
threads        an individual for each thread
page/          the dashboard
"""
