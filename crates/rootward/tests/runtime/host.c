// A native host, whose thread ends after it has unloaded the library that holds the runtime.
#include <dlfcn.h>
#include <pthread.h>

static void *use(void *path) {
  void *library = dlopen(path, RTLD_NOW);
  int (*run)(int, char **) = dlsym(library, "main");
  return (void *)(long)(run(2, (char *[]){"", "handles"}) | dlclose(library));
}

int main(int argc, char **argv) {
  pthread_t thread;
  void *failed;
  return pthread_create(&thread, 0, use, argv[1]) || pthread_join(thread, &failed) || failed;
}
