// Argument: which rule to break. The last of them breaks none.
#include "common.h"
#include <pthread.h>

static void *allocate(void *unused) { return node(0), unused; }
static void *copy_text(void *text) { return memmove(text, (char *)text + 1, strlen(text)); }

static void in_thread(void *(*work)(void *), void *argument) {
  pthread_t thread;
  pthread_create(&thread, 0, work, argument);
  pthread_join(thread, 0);
}

int main(int argc, char **argv) {
  if (!strcmp(argv[1], "thread")) {
    node(0);
    in_thread(allocate, 0);
  } else if (!strcmp(argv[1], "release")) {
    rootward_release(node(0));
  } else if (!strcmp(argv[1], "memory")) {
    for (Ref list = 0, head;; head->next = list, list = head) head = rootward_alloc(1000, 1);
  } else {
    in_thread(allocate, 0);
    node(0);
    in_thread(copy_text, argv[1]);
  }
}
