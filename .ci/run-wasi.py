"""Runs a program in Wasmtime's package for Python: run-wasi.py PROGRAM.wasm [ARGUMENT]..."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import wasmtime
from wasmtime import _ffi

# Deep recursion needs more than the default.
STACK_BYTES = 64 << 20


def run(arguments: list[str]) -> int:
    config = wasmtime.Config()
    config.max_wasm_stack = STACK_BYTES
    # Wasmtime wants this to be larger still, and the package has no property for it.
    _ffi.wasmtime_config_async_stack_size_set(config.ptr(), 2 * STACK_BYTES)
    engine = wasmtime.Engine(config)

    wasi = wasmtime.WasiConfig()
    wasi.argv = arguments
    wasi.preopen_dir(".", "/")
    wasi.inherit_env()
    wasi.inherit_stdin()
    wasi.inherit_stdout()
    wasi.inherit_stderr()
    store = wasmtime.Store(engine)
    store.set_wasi(wasi)

    linker = wasmtime.Linker(engine)
    linker.define_wasi()
    module = wasmtime.Module.from_file(engine, arguments[0])
    start = linker.instantiate(store, module).exports(store)["_start"]
    assert isinstance(start, wasmtime.Func)
    try:
        start(store)
    except wasmtime.ExitTrap as ended:
        return ended.code
    return 0


if __name__ == "__main__":
    threading.stack_size(2 * STACK_BYTES)
    sys.exit(ThreadPoolExecutor().submit(run, sys.argv[1:]).result())
