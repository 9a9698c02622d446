// Windows' own threads, and DLLs.
#include "../runtime/common.h"
#include <windows.h>

enum { WORKERS = 4, SLOTS = 8 };

static List GC *table;
static _Thread_local List own;
static HANDLE woken;

static DWORD work(void *number) {
  own = range((intptr_t)number);
  for (int step = 0; step < 100; step++) {
    SetLastError(step);
    List old = __atomic_exchange_n(&table[step % SLOTS], range(step % SLOTS), __ATOMIC_ACQ_REL);
    CHECK(GetLastError() == step && (!old || is_range(old, step % SLOTS)));
    if (step % 20 == 0) rootward_collect();
  }
  return !is_range(own, (intptr_t)number);
}

static DWORD wait(void *unused) {
  List held = range(5);
  WaitForSingleObject(woken, INFINITE);
  return !is_range(held, 5);
}

static void join(HANDLE thread) {
  DWORD status;
  CHECK(WaitForSingleObject(thread, INFINITE) == 0 && GetExitCodeThread(thread, &status) && status == 0);
}

static void threads(void) {
  table = rootward_alloc_refs(SLOTS), woken = CreateEvent(0, 0, 0, 0);
  HANDLE waiter = CreateThread(0, 0, wait, 0, 0, 0), workers[WORKERS];
  for (intptr_t i = 0; i < WORKERS; i++) workers[i] = CreateThread(0, 0, work, (void *)i, 0, 0);
  for (int i = 0; i < WORKERS; i++) join(workers[i]);
  SetEvent(woken), join(waiter);
  table = 0, rootward_collect();
  CHECK(STAT(LIVE_OBJECTS) == 0);
}

static void loads(void) {
  List held = range(4);
  for (int round = 0; round < 2; round++) {
    HMODULE library = LoadLibrary("library.dll");
    List (*swap)(List) = (void *)GetProcAddress(library, "swap");
    CHECK(!swap(held) && swap(range(2)) == held && is_range(swap(0), 2));
    FreeLibrary(library), rootward_collect();
  }
  CHECK(is_range(held, 4));
}

int main(int argc, char **argv) {
  SCENE(threads);
  SCENE(loads);
  return 2;
}
