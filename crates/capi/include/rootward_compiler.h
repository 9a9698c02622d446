/* Rootward's compiler, linker and JIT. docs/library.md is the guide.
 * Generated from crates/capi/src: ROOTWARD_TEST_UPDATE=1 cargo test -p rootward-capi
 *
 * A call that fails returns null, false or 0. If `report` is not null, every call sets `*report`: to
 * its errors and warnings, which the caller frees, or to null if there are none. No call exits or
 * unwinds.
 *
 * Strings are UTF-8, but for paths. Calls borrow their arguments, and the caller frees each result
 * with the function for its type, which ignores null. Objects may be shared between threads as long
 * as none is changing or freeing them. */

#ifndef ROOTWARD_COMPILER_H
#define ROOTWARD_COMPILER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* As in llvm-c/Types.h. */
typedef struct LLVMOpaqueModule *LLVMModuleRef;

// A module to work on. It belongs to no LLVM context.
typedef struct rootward_input rootward_input;

// Runs modules in this process. They see each other's symbols, then those that the host defined, then
// those that the process exports. Any thread may call it, and so may the code that it runs.
typedef struct rootward_jit rootward_jit;

// What to compile for. Where a call takes options, null stands for the defaults.
typedef struct rootward_options rootward_options;

// An object, or assembly, text or bitcode.
typedef struct rootward_output rootward_output;

// The errors and warnings of one call.
typedef struct rootward_report rootward_report;

// One finding. A string that is not known is null, and a number 0. Releases may add fields at the end.
typedef struct {
  // Otherwise it is a warning.
  bool is_error;
  // The kind of finding, such as "untyped-memory".
  const char *code;
  // What is wrong.
  const char *cause;
  // What to do about it.
  const char *remedy;
  // The input's name.
  const char *input;
  // The function's symbol.
  const char *function;
  // The instruction, as LLVM prints it.
  const char *instruction;
  // The front end's source file, from debug information.
  const char *source_file;
  // The line in that file.
  uint32_t source_line;
  // The column in that line.
  uint32_t source_column;
} rootward_diagnostic;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// A copy of a module of LLVM 22, whose context no other thread is using. The module is not changed.
// `name` is for messages.
rootward_input *rootward_input_from_module(const char *name, LLVMModuleRef module);

// A copy of text or bitcode, which may come from an earlier LLVM.
rootward_input *rootward_input_from_bytes(const char *name, const void *bytes, size_t size);

void rootward_input_free(rootward_input *input);

// Looks for what would lose a root. True if there is no error, though there may be warnings.
bool rootward_check(const rootward_input *input,
                    const rootward_options *options,
                    rootward_report **report);

// An object with its GC map, or what the option "emit" asks for.
rootward_output *rootward_compile(const rootward_input *input,
                                  const rootward_options *options,
                                  rootward_report **report);

// Standard gc.statepoint IR: bitcode, or text if "emit" is "llvm-ir".
rootward_output *rootward_rewrite(const rootward_input *input,
                                  const rootward_options *options,
                                  rootward_report **report);

// The bytes, which last as long as the output. Text does not end in NUL.
const char *rootward_output_bytes(const rootward_output *output);

size_t rootward_output_size(const rootward_output *output);

void rootward_output_free(rootward_output *output);

// Links objects with the runtime, and writes the file `path`. `arguments` follow the objects on the
// C compiler's command line: further files, "-lz" and the like.
bool rootward_link(const char *path,
                   rootward_output *const *objects,
                   size_t object_count,
                   const char *const *arguments,
                   size_t argument_count,
                   const rootward_options *options,
                   rootward_report **report);

rootward_jit *rootward_jit_new(const rootward_options *options, rootward_report **report);

// Lets modules use a function or variable of the host by this name.
bool rootward_jit_define(const rootward_jit *jit,
                         const char *name,
                         const void *address,
                         rootward_report **report);

// Lets modules use a native library, static or shared.
bool rootward_jit_add_library(const rootward_jit *jit, const char *path, rootward_report **report);

// An object for rootward_jit_load.
rootward_output *rootward_jit_compile(const rootward_jit *jit,
                                      const rootward_input *input,
                                      rootward_report **report);

// Links such objects, which may use each other's symbols, and runs their constructors. Returns a
// number for rootward_jit_unload. The objects may then be freed.
uint64_t rootward_jit_load(const rootward_jit *jit,
                           rootward_output *const *objects,
                           size_t object_count,
                           rootward_report **report);

// The address of a symbol of a loaded module, or of a function of rootward.h.
void *rootward_jit_lookup(const rootward_jit *jit, const char *name, rootward_report **report);

// Runs the objects' destructors, then forgets their code, maps and global roots. None of their code
// may be on a stack or run later. It is refused while objects loaded later use their symbols.
bool rootward_jit_unload(const rootward_jit *jit, uint64_t loaded, rootward_report **report);

// Unloads everything first.
void rootward_jit_free(rootward_jit *jit);

// Level 2 on the tracing heap, for one thread and the module's own target.
rootward_options *rootward_options_new(void);

// Sets an option, which means what the command's flag of that name means:
//   level                                                          0 to 3
//   gc                                                             tracing, rc or external
//   roots                                                          maps or linked
//   references                                                     typed or all
//   emit                                                           obj, asm, llvm-ir or llvm-bc
//   threads, strict, lower-first, executable-only, shared, static  0 or 1
//   deopt                                                          0 or 1
//   tags, target, cpu, features, linker, fast-paths                text
bool rootward_options_set(rootward_options *options,
                          const char *name,
                          const char *value,
                          rootward_report **report);

void rootward_options_free(rootward_options *options);

// All findings as the command prints them, or "" for null. It lasts as long as the report.
const char *rootward_report_text(const rootward_report *report);

// A finding, from 0, or null past the last. It lasts as long as the report.
const rootward_diagnostic *rootward_report_get(const rootward_report *report, size_t index);

void rootward_report_free(rootward_report *report);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ROOTWARD_COMPILER_H */
