/* C++ runs on heap objects through `this` and through iterators, which are raw pointers. */
#include <algorithm>
#include <string_view>
#include <variant>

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

static char GC *text(const char *letters) {
  auto made = (char GC *)rootward_alloc_bytes(strlen(letters) + 1);
  strcpy((char *)made, letters);
  return made;
}

OPAQUE char last_after_churn(std::string_view view) { return churn(), view.back(); }

struct Lexer {
  const char *at;
  Lexer(const char *start) : at(start) {}
  Box next() { return churn(), box(*at++); }
};

/* In each of these, the cast is the last use of the reference. */
static void addresses_that_come_back() {
  EXPECT(last_after_churn(std::string_view((char *)text("view"), 4)) == 'w');
  Lexer lexer((char *)text("ab"));
  EXPECT(lexer.next()->value == 'a' && lexer.next()->value == 'b');
  char *rest;
  EXPECT(strtol((char *)text("12 pears"), &rest, 10) == 12);
  churn();
  EXPECT(!strcmp(rest, " pears"));

  auto stack = (Stack GC *)rootward_alloc(sizeof(Stack), 0xff);
  ((Stack *)stack)->push(3);
  EXPECT(((Stack *)stack)->top()->value == 3);
}

using Value = std::variant<long, double, Box>;
OPAQUE Value boxed(long value) { return box(value); }

static void variants() {
  auto values = (Value GC *)old(4, 0b0101);
  for (long i = 0; i < 2; i++) {
    Value made = boxed(i);
    *(Value *)(values + i) = made;
  }
  churn();
  EXPECT(std::get<Box>(*(Value *)(values + 1))->value == 1);
}

int main() {
  addresses_that_come_back(), variants();
  auto stack = (Stack GC *)rootward_alloc(sizeof(Stack), 0xff);
  for (long i = 1; i <= 8; i++) ((Stack *)stack)->push(i);
  EXPECT(((Stack *)stack)->top()->value == 8);
  EXPECT(((Stack *)stack)->drain() == 36);

  Box GC *array = shuffled(20);
  std::sort((Box *)array, (Box *)array + 20, [](Box one, Box other) { return box(one->value)->value < other->value; });
  EXPECT(is_sorted(array, 20));
}
