/* Frames of every shape hold references over direct and indirect calls that collect.
   CALLEE is an attribute for the functions that are called, and CALLER one for those that call them. */
#include <rootward.h>

#ifndef CALLEE
#define CALLEE
#endif
#ifndef CALLER
#define CALLER
#endif
#ifndef COLLECT
#define COLLECT rootward_collect()
#endif
#define OPAQUE __attribute__((weak))

typedef long ROOTWARD_GC *Box;

OPAQUE void escape(void *memory) {}

OPAQUE Box box(long value) {
  Box box = rootward_alloc_bytes(sizeof(long));
  *box = value;
  return box;
}

static volatile long ones[32];

/* It has more live values than there are registers, so it takes each one that it may. */
OPAQUE CALLEE long crowded(long extra) {
#define EACH(x) x(0) x(1) x(2) x(3) x(4) x(5) x(6) x(7) x(8) x(9) x(10) x(11) x(12) x(13) x(14) x(15) \
  x(16) x(17) x(18) x(19) x(20) x(21) x(22) x(23) x(24) x(25) x(26) x(27) x(28) x(29) x(30) x(31)
#define READ(i) long value##i = ones[i];
#define WRITE(i) ones[i] = value##i;
  EACH(READ)
  COLLECT;
  EACH(WRITE)
  return extra;
}

#ifndef REGISTERS_ONLY
OPAQUE CALLEE long many(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k,
                        long l, long m, long n, Box last) {
  return crowded(a + b + c + d + e + f + g + h + i + j + k + l + m + n) + *last;
}
#endif

long (CALLEE *volatile indirect)(long) = crowded;

/* Some conventions pass nothing on the stack. */
#ifdef REGISTERS_ONLY
#define CALLS (crowded(1) + indirect(9))
#else
#define CALLS (crowded(1) + indirect(2) + many(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 3, box(4)))
#endif
#define SUM 10

OPAQUE CALLER long plain(long n) {
  Box held = box(n);
  long sum = CALLS;
  return sum + *held;
}

OPAQUE CALLER long aligned(long n) {
  _Alignas(64) char fixed[64];
  escape(fixed);
  Box held = box(n);
  long sum = CALLS;
  return sum + *held;
}

/* Only a base pointer reaches its fixed part. */
OPAQUE CALLER long aligned_and_variable(long n) {
  _Alignas(64) char fixed[9000];
  char variable[n];
  escape(fixed), escape(variable);
  Box held = box(n);
  long sum = CALLS;
  return sum + *held;
}

OPAQUE CALLER long without_roots(long n) {
  _Alignas(64) char fixed[64];
  char variable[n];
  escape(fixed), escape(variable);
  return crowded(n) + indirect(SUM);
}

OPAQUE CALLER long arrays(long n) {
  long sum = 0;
  Box fixed[3] = {0};
  escape(fixed);
  for (int round = 0; round < 3; round++) {
    Box variable[n];
    fixed[round] = box(round);
    variable[round] = box(n);
    sum = CALLS;
    sum += *variable[round];
  }
  return sum + *fixed[0] + *fixed[2] - 2 * *fixed[1];
}

OPAQUE long ROOTWARD_GC *numbers(long count) { return rootward_alloc_bytes(count * sizeof(long)); }

/* Loop strength reduction has a pointer step through the block of roots, and derives others from that. */
OPAQUE CALLER long nested_loops(long n) {
  Box rows[10] = {0};
  long ROOTWARD_GC *from = numbers(n), *to = numbers(n);
  for (int row = 0; row < 10; row++)
    for (long column = 0; column < 14; column += 2) {
      rows[row] = box(1);
      to[row / 2] = (from[row] + row + 1) & 255;
    }
  for (int row = 0; row < 10; row++) n += rows[row] ? *rows[row] : 0;
  return n;
}

long deep(long depth);

OPAQUE long relay(long depth) { return deep(depth) + ones[0] - 1; }

/* The walker marks the return addresses of so deep a stack, in frames with and without roots. */
OPAQUE long deep(long depth) {
  Box held = box(depth);
  long sum = depth ? relay(depth - 1) : plain(0);
  return sum + *held - depth;
}

int main(void) {
  long (CALLER *shapes[])(long) = {plain, aligned, aligned_and_variable, without_roots, arrays, nested_loops};
  for (int i = 0; i < 32; i++) ones[i] = 1;
  for (int i = 0; i < 6; i++) {
    Box held = box(40);
    long sum = shapes[i](40);
    if (sum != SUM + *held) return 10 + i;
  }
  return deep(150) != SUM || relay(150) != SUM;
}
