/* A language has its own `puts`, with C's prototype, and its own `round`, with another. Both allocate. */
#include <rootward.h>

int puts(const char *text);
void round(long number);
unsigned long strlen(const char *text);

#ifdef OWN
rootward_ref volatile latest;

int puts(const char *text) { return (latest = rootward_alloc_bytes(24)) != 0; }
void round(long number) { latest = rootward_alloc_bytes(40); }
#else
int main(void) {
  volatile long ROOTWARD_GC *total = rootward_alloc_bytes(8);
  for (int turn = 0; turn < 20; turn++) {
    round(turn);
    *total += puts("turn");
    char *text = (char *)rootward_alloc_bytes(8);
    text[0] = 'a';
    text[strlen(text)] = 'b';
    *total += text[1] == 'b';
  }
  return *total != 40;
}
#endif
