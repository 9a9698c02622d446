/* Every failure is a value, and the library goes on working after it. */

#include <assert.h>
#include <string.h>

#include <rootward_compiler.h>

static rootward_report *report;

static void reported(const char *code, const char *phrase) {
  const rootward_diagnostic *first = rootward_report_get(report, 0);
  assert(first && first->is_error && !strcmp(first->code, code) && first->remedy);
  assert(strstr(rootward_report_text(report), phrase));
  assert(!rootward_report_get(report, 1));
  rootward_report_free(report);
}

static rootward_input *input(const char *text) { return rootward_input_from_bytes("given.ll", text, strlen(text)); }

int main(void) {
  rootward_options *options = rootward_options_new();
  assert(!rootward_options_set(options, "gc", "boehm", &report));
  reported("usage", "tracing, rc, external");
  assert(!rootward_options_set(options, "colour", "1", &report));
  reported("usage", "colour");
  assert(!rootward_compile(NULL, NULL, &report));
  reported("usage", "`input` is null");
  assert(!rootward_compile(input("define"), NULL, NULL));
  assert(!rootward_check(input("define"), NULL, &report));
  assert(!strcmp(rootward_report_get(report, 0)->input, "given.ll"));
  reported("input", "given.ll");

  rootward_input *caller = input("declare void @absent(ptr addrspace(1))\n"
                                 "define void @main(ptr addrspace(1) %p) gc \"statepoint-example\" {\n"
                                 "  call void @absent(ptr addrspace(1) %p)\n"
                                 "  ret void\n"
                                 "}");
  rootward_output *object = rootward_compile(caller, NULL, &report);
  assert(object && !report && !memcmp(rootward_output_bytes(object), "\177ELF", 4));
  assert(!rootward_link("program", &object, 1, NULL, 0, NULL, &report));
  reported("link", "absent");

  rootward_jit *jit = rootward_jit_new(NULL, NULL);
  assert(!rootward_jit_load(jit, &object, 1, &report));
  reported("jit", "compiled for an executable");
  object = rootward_jit_compile(jit, caller, NULL);
  assert(!rootward_jit_load(jit, &object, 1, &report));
  reported("jit", "@absent");
  assert(!rootward_jit_unload(jit, 12345, &report));
  reported("jit", "not loaded");
  assert(!rootward_jit_add_library(jit, "./absent.so", &report));
  reported("jit", "absent.so");
  assert(rootward_jit_lookup(jit, "rootward_handle_new", NULL));
  rootward_jit_free(jit);

  assert(rootward_options_set(options, "emit", "llvm-ir", NULL));
  rootward_output *text = rootward_rewrite(caller, options, NULL);
  assert(memmem(rootward_output_bytes(text), rootward_output_size(text), "gc.statepoint", 13));
}
