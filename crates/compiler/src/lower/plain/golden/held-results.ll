; options: --references=all --threads
define ptr @callback(ptr %node) {
  %next = load ptr, ptr %node
  ret ptr %next
}
