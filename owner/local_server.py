"""Serves a GGUF file over the Messages API, on loopback, through llama.cpp.

usage: local_server.py DESCRIPTOR FILE WINDOW

It reads a key from the descriptor, and writes its address there once the model is loaded.
"""

import signal
import socket
import sys
from importlib import import_module

import psutil


def main(descriptor: str, path: str, window: str) -> None:
    llama = import_module("xllamacpp")  # an extra
    line = socket.socket(fileno=int(descriptor)).makefile("rw")
    params = llama.CommonParams()
    params.model.path, params.api_keys = path, [line.readline().strip()]
    params.hostnames, params.port = ["127.0.0.1"], 0
    params.n_ctx, params.n_parallel, params.use_jinja = int(window), 1, True
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = psutil.cpu_count(False) or 2
    params.sampling.temp = 0.2  # a small model calls tools more reliably when it is not creative
    server = llama.Server(params)
    print(server.listening_address, file=line, flush=True)
    signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
