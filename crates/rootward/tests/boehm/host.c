// Runs `mixed.c`, which is linked in, or else is the library that the argument names.
#include <dlfcn.h>

long first_number(void);
int run(void) __attribute__((weak));

int main(int argc, char **argv) {
  first_number();
  return argc > 1 ? ((int (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "run"))() : run();
}
