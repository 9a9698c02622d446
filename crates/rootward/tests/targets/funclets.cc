// Exceptions as Microsoft's ABI has them. Clang compiles this for that ABI, so it has no header of MinGW's.
#include <rootward.h>

#define NOINLINE __attribute__((noinline))
#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d\n", __LINE__), exit(3)))

extern "C" {
int printf(const char *, ...);
[[noreturn]] void exit(int);
void RaiseException(unsigned code, unsigned flags, unsigned count, const void *arguments);
[[noreturn]] void throw_seven();
}

struct Node {
  Node ROOTWARD_GC *next;
  int value;
};
using List = Node ROOTWARD_GC *;

// Each node comes after garbage, so that it moves.
static __attribute__((noinline, optnone)) List cons(int value, List next) {
  rootward_alloc_bytes(64), rootward_collect();
  List node = (List)rootward_alloc(sizeof(Node), 1);
  node->next = next, node->value = value;
  return node;
}

static NOINLINE int sum(List list) { return list ? list->value + sum(list->next) : 0; }

// Its frames have roots and no handler.
static NOINLINE void throw_if(bool is_due, int depth = 3) {
  List held = cons(depth, 0);
  if (depth) throw_if(is_due, depth - 1);
  else if (is_due) throw_seven();
  CHECK(held->value == depth);
}

// The handler's `list` depends on which call threw.
static NOINLINE int merges(int which) {
  List list = cons(1, 0);
  try {
    throw_if(which == 1), list = cons(2, list);
    throw_if(which == 2), list = cons(3, list);
    throw_if(which == 3);
  } catch (long) {
    CHECK(!"a long");
  } catch (int thrown) {
    list->next = cons(thrown, list->next);
  }
  return sum(cons(0, list));
}

static NOINLINE int merges_fields(int which) {
  int ROOTWARD_GC *field = &cons(1, 0)->value;
  try {
    throw_if(which == 1), field = &cons(2, 0)->value;
    throw_if(which == 2);
  } catch (...) {
    rootward_collect();
    return *field;
  }
  return 0;
}

struct Appends {
  List list;
  ~Appends() { list->next = cons(10, list->next); }
};

static NOINLINE void cleans_up(List list, int which) {
  Appends outer{list};
  throw_if(which == 1);
  Appends inner{list};
  throw_if(which == 2);
}

static NOINLINE void lets_pass() {
  List held = cons(1, 0);
  try {
    throw_if(true);
  } catch (long) {
  }
  CHECK(held->value == 0);
}

static NOINLINE int nests() {
  List list = cons(1, 0);
  try {
    try {
      throw_if(true);
    } catch (int) {
      for (int round = 0; round < 3; round++) try {
          list = cons(1, list), cleans_up(list, 1);
        } catch (...) {
          list = cons(100, list);
        }
      throw;
    }
  } catch (int thrown) {
    list = cons(thrown, list);
  }
  return sum(list);
}

static NOINLINE bool is_thrown_by(void (*function)()) {
  try {
    return function(), false;
  } catch (int) {
    return rootward_collect(), true;
  }
}

static NOINLINE void raise_below(int depth) {
  List held = cons(depth, 0);
  depth ? raise_below(depth - 1) : RaiseException(0xe0000001, 0, 0, nullptr);
  CHECK(held->value == depth);
}

static NOINLINE int structured() {
  List list = cons(1, 0);
  __try {
    list = cons(2, list), raise_below(3);
  } __except (1) {
    list = cons(1, list);
  }
  return sum(list);
}

int main() {
  List held = cons(5, 0);
  CHECK(merges(0) == 6 && merges(1) == 8 && merges(2) == 10 && merges(3) == 13);
  CHECK(merges_fields(1) == 1 && merges_fields(2) == 2);
  for (int which = 1; which <= 2; which++) {
    List list = cons(0, 0);
    try {
      cleans_up(list, which);
    } catch (int) {
      CHECK(sum(cons(0, list)) == 10 * which);
    }
  }
  CHECK(is_thrown_by(lets_pass) && nests() == 341 && structured() == 4);
  rootward_collect();
  CHECK(rootward_stat(ROOTWARD_STAT_LIVE_OBJECTS) == 1 && held->value == 5);
  printf("ok\n");
}
