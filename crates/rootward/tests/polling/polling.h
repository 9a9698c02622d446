// What the managed and the native files share.
#include <rootward.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : (void)(fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))
#define JUMP __attribute__((musttail)) return
#define NOINLINE __attribute__((noinline))

#ifdef __cplusplus
extern "C" {
#endif

typedef long step(long);

// In `native.c`.
long collections(void);
void start_collector(void);
// Returns `value` once the collector has finished two more collections. It hangs if the caller holds them up.
long native_wait(long value);
long native_call(step *callee, long value);

// In `tail_calls_native.c`.
long native_jump(long left);
// Stops the program if the stack has grown by much since the first call.
void check_stack_depth(void);

// In the managed files.
long ring_start(long left);
long ring_in_other_module(long left);

#ifdef __cplusplus
}
#endif

#ifndef ROOTWARD_NATIVE
// Checks the result of `call`, and that an object which is live over it has survived being moved.
#define CHECK_WHILE_MOVING(call, expected) \
  do { \
    volatile long __attribute__((address_space(1))) *box = (__typeof__(box))rootward_alloc_bytes(8); \
    *box = __LINE__; \
    CHECK((call) == (expected)); \
    CHECK(*box == __LINE__); \
  } while (0)
#endif
