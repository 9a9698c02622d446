// Runs a program under Node's own WASI: node node.mjs PROGRAM.wasm [ARGUMENT]...
import { readFileSync } from "node:fs";
import { setFlagsFromString } from "node:v8";
import { WASI } from "node:wasi";
import { Worker, isMainThread, workerData } from "node:worker_threads";

if (isMainThread) {
  // Without this, Node 20 crashes in a WASI call once the memory has grown large.
  setFlagsFromString("--no-turbo-fast-api-calls");
  // Only a worker can have a stack for deep recursion.
  const options = { workerData: process.argv.slice(2), resourceLimits: { stackSizeMb: 64 } };
  new Worker(new URL(import.meta.url), options).on("exit", (status) => (process.exitCode = status));
} else {
  const wasi = new WASI({ version: "preview1", args: workerData, env: process.env });
  const { instance } = await WebAssembly.instantiate(readFileSync(workerData[0]), wasi.getImportObject());
  process.exitCode = wasi.start(instance);
}
