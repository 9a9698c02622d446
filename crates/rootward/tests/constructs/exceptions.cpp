// A C++ exception passes managed frames, whose destructors collect.

#include <rootward.h>
#include <stdio.h>

typedef long ROOTWARD_GC *box;

static box boxed(long number) {
  box object = (box)rootward_alloc_bytes(sizeof(long));
  *object = number;
  return object;
}

struct Adder {
  box total, part;
  ~Adder() {
    long factor = *boxed(1);
    *total += *part * factor;
  }
};

__attribute__((noinline)) static void descend(box total, long depth) {
  Adder adder{total, boxed(depth)};
  if (depth == 0) throw 6;
  descend(total, depth - 1);
}

int main() {
  box total = boxed(0);
  try {
    descend(total, 8);
  } catch (int rest) {
    rootward_collect();
    printf("%ld\n", *total + rest);
  }
}
