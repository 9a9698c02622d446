// C++ with Boehm's allocator. The library's own code, which is native, relinks the nodes of maps and lists.
#include <gc/gc_allocator.h>
#include <gc/gc_cpp.h>

#include <list>
#include <map>
#include <stdexcept>
#include <vector>

#include "common.h"

struct Shape : gc_cleanup {
  static int destroyed;
  Node *sides;
  Shape(long count) : sides(node(count, 0)) {}
  virtual long count() { return churn(), sides->value; }
  ~Shape() { destroyed++; }
};

int Shape::destroyed;

static NOINLINE void fail(Node *with) {
  churn();
  if (holds(with, 1)) throw std::runtime_error("expected");
}

int main() {
  GC_INIT();
  std::vector<Shape *, gc_allocator<Shape *>> shapes;
  for (long i = 0; i < 20; i++) shapes.push_back(new Shape(i));
  Node *kept = node(2, 0);
  try {
    fail(node(1, 0));
  } catch (const std::exception &) {
    churn();
  }
  CHECK(holds(kept, 2));
  for (long i = 0; i < 20; i++) CHECK(shapes[i]->count() == i), shapes[i] = 0;
  age();
  CHECK(Shape::destroyed > 15);

  std::map<long, Node *, std::less<long>, gc_allocator<std::pair<const long, Node *>>> map;
  std::list<Node *, gc_allocator<Node *>> list;
  for (long i = 0; i < 200; i++) map[i * 77 % 200] = node(i * 77 % 200, 0), list.push_back(node(i, 0));
  age();
  long next = 0;
  for (auto [key, value] : map) CHECK(key == next && holds(value, next++));
  for (Node *value : list) CHECK(holds(value, next++ - 200));
  puts("done");
}
