// C++ coroutines whose promise holds a reference. It is read after the final suspension, also when
// an exception has led there.
#include <rootward.h>

#include <coroutine>

using Box = volatile long ROOTWARD_GC *;

static Box box(long number) {
  Box made = (Box)rootward_alloc_bytes(8);
  *made = number;
  return made;
}

struct Task {
  struct promise_type {
    Box latest = nullptr;
    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_value(Box value) { latest = value; }
    void unhandled_exception() { throw; }
    std::suspend_always yield_value(Box value) { return latest = value, std::suspend_always{}; }
  };
  std::coroutine_handle<promise_type> handle;
};

static Task count(Box step, bool throws) {
  co_yield box(*step);
  if (throws) throw 1;
  co_return box(*step * 2);
}

static long last(bool throws) {
  auto handle = count(box(5), throws).handle;
  try {
    while (!handle.done()) handle.resume();
  } catch (int) {
  }
  rootward_collect();
  long number = *handle.promise().latest;
  handle.destroy();
  rootward_collect();
  return number;
}

int main() { return last(false) != 10 || last(true) != 5; }
