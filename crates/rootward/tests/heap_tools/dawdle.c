// Native code, which never polls.
#define _GNU_SOURCE
#include <unistd.h>

void dawdle(void *list, volatile int *has_started) {
  *has_started = gettid();
  usleep(400000);
}
