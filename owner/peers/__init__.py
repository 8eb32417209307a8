"""Individuals that talk to each other. docs/peers.md is the guide.

book      who may talk, and what waits to be delivered: a fold of the journal
keys      an individual's key, its invitation, and sealed envelopes
post      delivering and receiving, inside the hub
command   `./inv peers`
"""
