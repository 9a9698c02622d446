/* A native program whose threads, one after another, each load, use and close a library. The loader unloads
   that only in the next thread's `dlclose`, so its destructor runs on a thread that is new to its heap. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

static void *use(void *name) {
  void *library = dlopen(name, RTLD_NOW);
  ((void (*)(long))dlsym(library, "keep"))(7);
  if (((long (*)(void))dlsym(library, "look"))() != 7) abort();
  dlclose(library);
  return NULL;
}

int main(int count, char **names) {
  for (int i = 0; i < 20; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, use, names[1 + i % (count - 1)]);
    pthread_join(thread, NULL);
  }
}
