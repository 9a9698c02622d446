/* C++ runs on heap objects through `this` and through iterators, which are raw pointers. */
#include <algorithm>

#include "common.h"

struct Stack {
  Box items[8];
  long count;

  void push(long value) {
    Box made = box(value);
    items[count++] = made;
  }
  Box &top() { return items[count - 1]; }
  long drain() {
    long total = 0;
    while (count) churn(), total += items[--count]->value;
    return total;
  }
};

int main() {
  auto stack = (Stack GC *)rootward_alloc(sizeof(Stack), 0xff);
  for (long i = 1; i <= 8; i++) ((Stack *)stack)->push(i);
  EXPECT(((Stack *)stack)->top()->value == 8);
  EXPECT(((Stack *)stack)->drain() == 36);

  Box GC *array = shuffled(20);
  std::sort((Box *)array, (Box *)array + 20, [](Box one, Box other) { return box(one->value)->value < other->value; });
  EXPECT(is_sorted(array, 20));
}
