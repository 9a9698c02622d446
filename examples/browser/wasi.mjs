// The few calls of WASI that a Rootward program makes, so that it runs in a page. It has no files.

const [SUCCESS, BAD_FILE, NOT_SUPPORTED] = [0, 8, 52];

// Runs a compiled module to its end, and gives its exit status and all that it printed.
export async function run(module, { input = "", environment = {} } = {}) {
  const [encoder, decoder] = [new TextEncoder(), new TextDecoder()];
  let [memory, unread, output] = [null, encoder.encode(input), ""];
  // Growing the memory replaces its buffer, so views are not kept.
  const view = () => new DataView(memory.buffer);
  const bytes = (at, length) => new Uint8Array(memory.buffer, at, length);
  const give = (at, word) => (view().setUint32(at, word, true), SUCCESS);

  const transfer = (buffers, count, result, move) => {
    let total = 0;
    for (let at = buffers; at < buffers + 8 * count; at += 8)
      total += move(bytes(view().getUint32(at, true), view().getUint32(at + 4, true)));
    return give(result, total);
  };
  const strings = (name, list) => {
    const encoded = list.map((text) => encoder.encode(text + "\0"));
    return {
      [`${name}_sizes_get`]: (count, size) =>
        give(count, list.length) || give(size, encoded.reduce((sum, text) => sum + text.length, 0)),
      [`${name}_get`]: (pointers, at) => {
        encoded.forEach((text, index) => {
          give(pointers + 4 * index, at);
          bytes(at, text.length).set(text);
          at += text.length;
        });
        return SUCCESS;
      },
    };
  };

  const calls = {
    ...strings("args", ["program"]),
    ...strings("environ", Object.entries(environment).map((pair) => pair.join("="))),
    clock_time_get: (_clock, _precision, at) =>
      (view().setBigUint64(at, BigInt(Math.round(performance.now() * 1e6)), true), SUCCESS),
    random_get: (at, length) => (crypto.getRandomValues(bytes(at, length)), SUCCESS),
    fd_prestat_get: () => BAD_FILE,
    fd_write: (_file, buffers, count, result) =>
      transfer(buffers, count, result, (buffer) => {
        output += decoder.decode(buffer, { stream: true });
        return buffer.length;
      }),
    fd_read: (_file, buffers, count, result) =>
      transfer(buffers, count, result, (buffer) => {
        const part = unread.subarray(0, buffer.length);
        buffer.set(part);
        unread = unread.subarray(part.length);
        return part.length;
      }),
    proc_exit: (status) => {
      throw { status };
    },
  };
  const wasi_snapshot_preview1 = new Proxy(calls, { get: (calls, name) => calls[name] ?? (() => NOT_SUPPORTED) });
  const { exports } = await WebAssembly.instantiate(module, { wasi_snapshot_preview1 });
  memory = exports.memory;
  try {
    exports._start();
    return { status: 0, output };
  } catch (thrown) {
    return { status: thrown.status ?? String(thrown), output };
  }
}
