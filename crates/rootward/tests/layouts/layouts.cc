// What the runtime offers to ports of typed front ends: sizes, growth, arrays, unions, containers and generators.
#include <coroutine>
#include <map>
#include <vector>

#include "../runtime/common.h"

struct Entry {
  long hash;
  List key, value;
};

// Every allocation collects under stress, and the counted heap reuses a cell at once.
static NOINLINE void stir() {
  for (int i = 0; i < 3; i++) cons(-1, 0);
}

static void growth() {
  List GC *lists = 0;
  Entry GC *entries = 0;
  char GC *text = 0;
  long count = 0;
  for (long room = 0; room < 20000; room = room * 3 + 1, count++) {
    lists = (List GC *)rootward_resize_refs((rootward_ref)lists, room + 1);
    entries = (Entry GC *)rootward_resize_array((rootward_ref)entries, room + 1, sizeof(Entry), 0b110);
    text = (char GC *)rootward_resize_bytes((rootward_ref)text, room + 1);
    CHECK(rootward_size((rootward_ref)lists) >= 8 * room + 8 && rootward_size((rootward_ref)text) > (size_t)room);
    CHECK(rootward_size((rootward_ref)entries) < 2 * sizeof(Entry) * (room + 4) && !lists[room] && !text[room]);
    lists[count] = range(count), text[count] = 'a' + count;
    entries[count].value = range(count + 1), entries[count].hash = (long)rootward_address((rootward_ref)lists);
    stir();
    for (long i = 0; i <= count; i++) CHECK(is_range(lists[i], i) && is_range(entries[i].value, i + 1) && text[i] == 'a' + i);
  }
  lists = (List GC *)rootward_resize_refs((rootward_ref)lists, 3);
  rootward_collect();
  CHECK(is_range(lists[2], 2) && rootward_size((rootward_ref)lists) < 64 && !rootward_size(0));
}

static void disabling(long megabytes) {
  List GC *old = (List GC *)rootward_alloc_refs(2);
  rootward_collect();
  old[0] = range(3);
  rootward_disable_collection(), rootward_disable_collection(), rootward_enable_collection();
  long before = STAT(MINOR_COLLECTIONS) + STAT(FULL_COLLECTIONS) + STAT(CYCLE_RUNS);
  volatile long address = (long)rootward_address((rootward_ref)old[0]);
  List cycle = cons(0, 0);
  cycle->next = cycle;
  rootward_ref weak = rootward_weak_new((rootward_ref)cycle);
  for (long i = 0; i < megabytes * 128; i++) {
    List GC *large = (List GC *)rootward_alloc_refs(1000);
    large[999] = cons(1, 0), old[1] = i % 64 ? old[1] : (List)large;
  }
  rootward_collect();
  CHECK(before == STAT(MINOR_COLLECTIONS) + STAT(FULL_COLLECTIONS) + STAT(CYCLE_RUNS));
  CHECK(address == (long)rootward_address((rootward_ref)old[0]) && rootward_weak_get(weak));
  rootward_enable_collection(), stir(), rootward_collect();
  CHECK(!rootward_weak_get(weak) && is_range(old[0], 3) && is_range(((List GC *)old[1])[999], 1));
  CHECK(STAT(LIVE_BYTES) < MB);
}

struct Value {
  long is_list;
  union {
    long number;
    List list;
  };
};

enum { VALUES = 64 };

static uint64_t trace_values(const void *object, size_t first_word) {
  uint64_t mask = 0;
  for (int i = 0; i < 32; i++) mask |= (uint64_t)((const Value *)object)[first_word / 2 + i].is_list << (2 * i + 1);
  return mask;
}

// A word goes back and forth between a reference and a number that equals a live object's address.
static void unions(long rounds) {
  const rootward_shape *shape = rootward_shape_traced(trace_values);
  Value GC *values = (Value GC *)rootward_alloc_shaped(shape, 2 * VALUES);
  static long numbers[VALUES];
  for (long round = 0; round < rounds; round++) {
    long index = round * 7 % VALUES;
    List list = range(index % 4 + 1);
    values[index].list = list, values[index].is_list = 1;
    if (round % 5 == 0) stir();
    if (round % 3 == 0) {
      numbers[index] = (long)rootward_address((rootward_ref)list);
      values[index].is_list = 0, values[index].number = numbers[index];
    }
    if (round % 50 == 49) values = (Value GC *)rootward_resize_shaped((rootward_ref)values, shape, round % 100 > 50 ? 2 * VALUES : 64 * VALUES);
    stir(), rootward_keep_alive((rootward_ref)list);
    for (long i = 0; i < VALUES; i++) CHECK(values[i].is_list ? is_range(values[i].list, i % 4 + 1) : values[i].number == numbers[i]);
  }
}

static void containers() {
  rootward_ref weak;
  {
    std::vector<Entry, rootward::allocator<Entry>> entries;
    std::map<long, List, std::less<long>, rootward::allocator<std::pair<const long, List>>> map;
    for (long i = 0; i < 50; i++) {
      List key = range(i % 5), value = range(i % 3 + 1);
      entries.push_back({i, key, 0}), map[i * 7 % 50] = value;
    }
    entries.erase(entries.begin());
    stir(), rootward_collect();
    for (long i = 1; i < 50; i++) CHECK(is_range(entries[i - 1].key, i % 5) && is_range(map[i * 7 % 50], i % 3 + 1));
    weak = rootward_weak_new((rootward_ref)map[0]);
  }
  stir(), rootward_collect();
  CHECK(!rootward_weak_get(weak));
}

static bool uses_malloc;

struct Generator {
  struct promise_type {
    List latest = 0;
    static void *operator new(size_t bytes) { return uses_malloc ? malloc(bytes) : rootward_frame_new(bytes); }
    static void operator delete(void *) {}
    Generator get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this).address()}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { abort(); }
    std::suspend_always yield_value(List value) { return latest = value, std::suspend_always{}; }
  };
  void *frame;
};

static Generator ranges(List kept) {
  for (long length = 1;; length++) {
    List own = range(2);
    stir();
    co_yield range(length);
    CHECK(is_range(own, 2) && is_range(kept, 3));
  }
}

static NOINLINE List next(void *frame) {
  auto handle = std::coroutine_handle<Generator::promise_type>::from_address(frame);
  handle.resume();
  return handle.promise().latest;
}

static NOINLINE void use_generators(rootward_ref GC *held) {
  for (int i = 0; i < 2; i++) {
    List kept = range(3);
    rootward_ref generator = rootward_frame_adopt(ranges(kept).frame), weak = rootward_weak_new((rootward_ref)kept);
    held[0] = generator, held[1] = weak;
    for (long length = 2; length < 6; length++) {
      stir(), i ? rootward_collect() : (void)0;
      CHECK(is_range(next((void *)held[0]), length));
    }
  }
}

static void generators() {
  rootward_ref GC *held = (rootward_ref GC *)rootward_alloc_refs(2);
  use_generators(held), rootward_collect();
  CHECK(rootward_weak_get(held[1]));
  // Nobody destroys it.
  held[0] = 0;
  stir(), rootward_collect(), rootward_collect();
  CHECK(!rootward_weak_get(held[1]));

  // Outside the heap a frame is a root.
  uses_malloc = true;
  void *frame = ranges(range(3)).frame;
  for (long length = 2; length < 5; length++) stir(), CHECK(is_range(next(frame), length));
}

int main(int, char **argv) {
  SCENE(growth);
  SCENE(disabling, NUMBER(2));
  SCENE(unions, NUMBER(2));
  SCENE(containers);
  SCENE(generators);
  return 2;
}
