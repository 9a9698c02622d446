// For a workload that frees by hand and sets every field itself.
#include "../workloads/workload.h"

void GC *rootward_alloc(uint64_t bytes, uint64_t ref_mask) { return (void GC *)malloc(bytes); }
