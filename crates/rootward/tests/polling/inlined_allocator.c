// The allocator with its lock in the same module, where the optimizer would like to inline all of it.
#include "locking_allocator.c"
#include "own_lock.c"
