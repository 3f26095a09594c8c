"""The model's process: llama.cpp's server on a loopback port.

It reads its options as one line of JSON, and prints its address once the model is loaded. It ends when its input is
closed, which also happens if skilltrial is killed.
"""

import json
import os
import sys
import threading
from typing import Any

import xllamacpp

_ERRORS_ONLY = 1
# A request that was given up is dropped only between two batches, and the next trial waits for that.
_BATCH_TOKENS = 128
# Earlier prompts are kept, so that trials which take turns, as the arms do, each find their own again.
_PROMPT_CACHE_MIB = 1024


def main() -> None:
    options = json.loads(sys.stdin.readline())
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    try:
        server = xllamacpp.Server(_parameters(**options))
    except RuntimeError:
        # llama.cpp has just said why on stderr, and a traceback would bury that.
        os._exit(1)
    print(server.listening_address, flush=True)
    watcher.join()


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


def _parameters(file: str, context_size: int, threads: int, key: str) -> Any:
    parameters = xllamacpp.CommonParams()
    parameters.model.path = file
    parameters.n_ctx = context_size
    parameters.n_batch = parameters.n_ubatch = _BATCH_TOKENS
    parameters.n_parallel = 1
    parameters.n_gpu_layers = 0
    parameters.cpuparams.n_threads = parameters.cpuparams_batch.n_threads = threads
    # Each of these could change the context's size or drop a part of it without a word.
    parameters.fit_params = parameters.ctx_shift = False
    parameters.warmup = False
    parameters.cache_ram_mib = _PROMPT_CACHE_MIB
    parameters.verbosity = _ERRORS_ONLY
    parameters.hostnames = ["127.0.0.1"]
    parameters.api_keys = [key]
    parameters.ui = False
    return parameters


if __name__ == "__main__":
    main()
