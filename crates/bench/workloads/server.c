// A server's shape: sessions in a large table. Each request makes garbage, rewires old objects and replaces
// a few. Arguments: the live megabytes, and the number of requests.
// Prints percentiles of the requests' durations, in microseconds, on standard error.
#include "workload.h"
#include <time.h>

enum { SESSION_BYTES = 440, EVENTS = 4, PROFILE_WORDS = 16, SCRATCH = 100, TOUCHED = 4, BUCKETS = 1000000 };

typedef struct Event {
  struct Event GC *next;
  long GC *data;
  long stamp;
} Event;

typedef struct Session {
  Event GC *events;
  long GC *profile;
  long id, visits;
} Session;

static Event GC *new_events(int count, long stamp) {
  Event GC *list = 0;
  while (count-- > 0) {
    Event GC *event = NEW(Event, 2);
    event->data = rootward_alloc_bytes(3 * sizeof(long));
    event->data[0] = event->stamp = stamp + count;
    event->next = list, list = event;
  }
  return list;
}

static Session GC *new_session(long id) {
  Session GC *session = NEW(Session, 2);
  session->id = id;
  session->profile = rootward_alloc_bytes(PROFILE_WORDS * sizeof(long));
  session->profile[0] = id;
  session->events = new_events(EVENTS, id);
  return session;
}

static NOINLINE long serve(Session GC *GC *table, long sessions, long request, uint64_t *state) {
  long sum = 0;
  for (Event GC *event = new_events(SCRATCH, request); event; event = event->next) sum += event->data[0];
  for (int i = 0; i < TOUCHED; i++) {
    Session GC *one = table[next_random(state) % sessions], *other = table[next_random(state) % sessions];
    Event GC *events = one->events;
    one->events = other->events, other->events = events;
    sum += events->stamp + one->profile[0] + one->visits++;
  }
  table[next_random(state) % sessions] = new_session(request);
  return sum % 1000;
}

static long nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int histogram[BUCKETS];

int main(int argc, char **argv) {
  long sessions = (argument(argc, argv, 1, 30) << 20) / SESSION_BYTES, requests = argument(argc, argv, 2, 300000);
  long sum = 0, longest = 0;
  uint64_t state = 1;
  Session GC *GC *table = rootward_alloc_refs(sessions);
  for (long i = 0; i < sessions; i++) table[i] = new_session(i);
  for (long request = 0, began = nanoseconds(); request < requests; request++) {
    sum += serve(table, sessions, request, &state);
    long ended = nanoseconds(), micros = (ended - began + 999) / 1000;
    histogram[micros < BUCKETS ? micros : BUCKETS - 1]++;
    longest = micros > longest ? micros : longest, began = ended;
  }
  const char *names[] = {"50%", "99%", "99.9%", "99.99%"};
  long beyond[] = {requests / 2, requests / 100, requests / 1000, requests / 10000};
  for (long which = 0, micros = 0, left = requests; which < 4; which++) {
    while (left > beyond[which]) left -= histogram[micros++];
    fprintf(stderr, "%s\t%ld\n", names[which], micros - 1);
  }
  fprintf(stderr, "longest\t%ld\n", longest);
  printf("%ld\n", sum);
}
