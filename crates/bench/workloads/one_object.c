// Starts the heap, and ends.
#include "workload.h"

static void GC *volatile object;

int main(void) { object = rootward_alloc_bytes(8); }
