// The C++ library allocates from the heap, and stores the result in an object that it finds through another.
#include <ostream>
#include <sstream>

#include "common.h"

void *operator new(size_t bytes) { return GC_MALLOC(bytes); }
void operator delete(void *) noexcept {}
void operator delete(void *, size_t) noexcept {}

int main() {
  GC_INIT();
  std::stringbuf *buffer = new std::stringbuf;
  std::ostream stream(buffer);
  age();
  // No collection finds the buffer in the library's frames.
  GC_disable();
  stream << "a text that is too long to be kept in the string itself";
  GC_enable();
  for (int i = 0; i < 8; i++) memset(GC_MALLOC(513), '?', 513);
  CHECK(buffer->str() == "a text that is too long to be kept in the string itself");
  puts("done");
}
