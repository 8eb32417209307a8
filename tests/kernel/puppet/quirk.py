"""Tests replace this file to make a generation misbehave at some moment."""


def at(moment, text=""):
    return text
