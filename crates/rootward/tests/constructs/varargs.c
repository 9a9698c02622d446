/* References among variadic arguments, in registers and on the stack, read after a collection. */

#include <rootward.h>
#include <stdarg.h>
#include <stdio.h>

typedef long ROOTWARD_GC *box;

static box boxed(long number) {
  box object = rootward_alloc_bytes(sizeof(long));
  *object = number;
  return object;
}

__attribute__((noinline)) static long total(int count, ...) {
  va_list boxes;
  va_start(boxes, count);
  long sum = 0;
  while (count--) {
    box next = va_arg(boxes, box);
    sum += *boxed(1) * *next;
  }
  va_end(boxes);
  return sum;
}

int main(void) {
  printf("%ld\n", total(9, boxed(1), boxed(2), boxed(3), boxed(4), boxed(5), boxed(6), boxed(7), boxed(8), boxed(6)));
}
