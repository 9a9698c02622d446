/* Builds a module with LLVM's C API and runs it in the JIT. Given a path, it also links an executable.
 *
 *   cc client.c -o client $(pkg-config --cflags --libs rootward) $(llvm-config-22 --cflags --ldflags --libs)
 *
 * main():  box = new(42);  rootward_collect();  show(*box);  return 0 */

#include <stdio.h>
#include <stdlib.h>

#include <llvm-c/Core.h>
#include <rootward_compiler.h>

static rootward_report *report;

/* Prints what the last call reported, and stops if it failed. */
static void expect(bool success) {
  fputs(rootward_report_text(report), stderr);
  rootward_report_free(report);
  if (!success) exit(1);
}

static LLVMValueRef call(LLVMModuleRef module, LLVMBuilderRef builder, const char *name, LLVMTypeRef result,
                         LLVMValueRef argument) {
  LLVMTypeRef parameter = argument ? LLVMTypeOf(argument) : NULL;
  LLVMTypeRef type = LLVMFunctionType(result, &parameter, argument != NULL, false);
  return LLVMBuildCall2(builder, type, LLVMAddFunction(module, name, type), &argument, argument != NULL, "");
}

static rootward_input *build(void) {
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext("box", context);
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(context);
  LLVMTypeRef none = LLVMVoidTypeInContext(context), i32 = LLVMInt32TypeInContext(context);
  LLVMTypeRef reference = LLVMPointerTypeInContext(context, 1);

  LLVMValueRef entry = LLVMAddFunction(module, "main", LLVMFunctionType(i32, NULL, 0, false));
  LLVMPositionBuilderAtEnd(builder, LLVMAppendBasicBlockInContext(context, entry, ""));
  LLVMValueRef box = call(module, builder, "rootward_alloc_bytes", reference, LLVMSizeOf(i32));
  LLVMBuildStore(builder, LLVMConstInt(i32, 42, false), box);
  call(module, builder, "rootward_collect", none, NULL);
  call(module, builder, "show", none, LLVMBuildLoad2(builder, i32, box, ""));
  LLVMBuildRet(builder, LLVMConstNull(i32));

  rootward_input *input = rootward_input_from_module("box", module);
  LLVMDisposeBuilder(builder);
  LLVMContextDispose(context);
  return input;
}

static void show(int value) { printf("the host got %d\n", value); }

static void run_in_jit(const rootward_input *input, const rootward_options *options) {
  rootward_jit *jit = rootward_jit_new(options, &report);
  expect(jit);
  expect(rootward_jit_define(jit, "show", (const void *)show, &report));
  rootward_output *object = rootward_jit_compile(jit, input, &report);
  expect(object);
  uint64_t loaded = rootward_jit_load(jit, &object, 1, &report);
  expect(loaded);
  rootward_output_free(object);

  int (*entry)(void) = (int (*)(void))rootward_jit_lookup(jit, "main", &report);
  expect(entry);
  entry();
  expect(rootward_jit_unload(jit, loaded, &report));
  rootward_jit_free(jit);
}

/* An executable has no host, so a second module defines `show`. */
static void link_executable(const char *path, const rootward_input *input, const rootward_options *options) {
  static const char text[] = "@format = private constant [12 x i8] c\"it held %d\\0A\\00\"\n"
                             "declare i32 @printf(ptr, ...)\n"
                             "define void @show(i32 %value) {\n"
                             "  call i32 (ptr, ...) @printf(ptr @format, i32 %value)\n"
                             "  ret void\n"
                             "}\n";
  rootward_input *printer = rootward_input_from_bytes("show.ll", text, sizeof text - 1);
  const rootward_input *inputs[] = {input, printer};
  rootward_output *objects[2];
  for (int i = 0; i < 2; i++) {
    objects[i] = rootward_compile(inputs[i], options, &report);
    expect(objects[i]);
  }
  expect(rootward_link(path, objects, 2, NULL, 0, options, &report));
  for (int i = 0; i < 2; i++) rootward_output_free(objects[i]);
  rootward_input_free(printer);
}

int main(int argc, char **argv) {
  rootward_options *options = rootward_options_new();
  expect(rootward_options_set(options, "level", "1", &report));
  rootward_input *input = build();
  expect(rootward_check(input, options, &report));
  run_in_jit(input, options);
  if (argc > 1) link_executable(argv[1], input, options);
  rootward_input_free(input);
  rootward_options_free(options);
}
