/* Every fast path, for auditor.c. */

#include <stddef.h>
#include <stdint.h>

void *take(size_t bytes, uint64_t mask);
void sees_overwrite(void *start, size_t bytes, void *object);
void sees_write(void *start, size_t bytes, void *object);
void sees_exposure(void *object);
void sees_read(void *start, size_t bytes, void *object);
void *sees_load(void **slot, void *value, void *object);

void *rootward_fast_alloc(size_t bytes, uint64_t mask) { return take(bytes, mask); }
void *rootward_fast_alloc_refs(size_t count) { return take(8 * count, UINT64_MAX); }
void *rootward_fast_alloc_bytes(size_t bytes) { return take(bytes, 0); }
void rootward_fast_before_store(void **slot, void *value, void *object) { sees_overwrite(slot, 8, object); }
void rootward_fast_after_store(void **slot, void *value, void *object) { sees_write(slot, 8, object); }
void *rootward_fast_load(void **slot, void *value, void *object) { return sees_load(slot, value, object); }
void rootward_fast_before_write(void *start, size_t bytes, void *object) { sees_overwrite(start, bytes, object); }
void rootward_fast_after_write(void *start, size_t bytes, void *object) { sees_write(start, bytes, object); }
void rootward_fast_before_read(void *start, size_t bytes, void *object) { sees_read(start, bytes, object); }
void rootward_fast_expose(void *object) { sees_exposure(object); }
