// The contract's calls on a copying collector that knows only LLVM's standard stack maps (version 3).
// It collects at every call, poisons the old copies and never uses their addresses again.
// For x86-64 executables whose managed functions keep frame pointers; globals are not roots.
// Link with -no-pie, since the maps hold absolute addresses.
#include <elf.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef uint64_t word;

typedef struct { uint8_t version, reserved[3]; uint32_t functions, constants, records; } MapHeader;
typedef struct { word address, frame_size, records; } Function;
typedef struct { uint8_t kind, reserved; uint16_t size, reg, padding; int32_t offset; } Location;
typedef struct { word id; uint32_t offset; uint16_t flags, count; Location locations[]; } Record;
typedef struct Frame { struct Frame *caller; word return_address; } Frame;
// Word i of the payload is a reference if bit i % 64 of the mask is set.
typedef struct { word check, words, mask, *moved, payload[]; } Object;

enum { INDIRECT = 3, CONSTANT = 4, CONSTANT_INDEX = 5, RBP = 6, RSP = 7, MOST_ROOTS = 1 << 16, POISON = 0xdb };
static const word CHECK = 0x0b1ec70b1ec70b1e, HEAP_BYTES = 1ul << 32;

static const char *maps, *maps_end;
// Dead spaces lie below `space`, and the current one between `space` and `top`.
static char *heap, *space, *top;

static void require(int condition, const char *otherwise) {
  if (condition) return;
  fprintf(stderr, "stack map collector: %s\n", otherwise);
  abort();
}

static void start(void) {
  int file = open("/proc/self/exe", O_RDONLY);
  const char *image = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
  require(image != MAP_FAILED, "cannot read the executable");
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
  require(header->e_type == ET_EXEC, "link with -no-pie");
  const Elf64_Shdr *sections = (const Elf64_Shdr *)(image + header->e_shoff);
  const char *names = image + sections[header->e_shstrndx].sh_offset;
  for (const Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++)
    if (!strcmp(names + section->sh_name, ".llvm_stackmaps"))
      maps = image + section->sh_offset, maps_end = maps + section->sh_size;
  heap = mmap(NULL, HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(heap != MAP_FAILED, "cannot reserve the heap");
  space = top = heap;
}

static const char *align(const void *pointer) { return (const char *)(((word)pointer + 7) & -8); }

static const Record *find_record(word return_address) {
  for (const char *at = maps; at < maps_end;) {
    const MapHeader *header = (const MapHeader *)at;
    require(header->version == 3, "unknown stack map version");
    const Function *functions = (const Function *)(header + 1);
    at = (const char *)(functions + header->functions) + 8 * header->constants;
    for (const Function *function = functions; function < functions + header->functions; function++)
      for (word i = 0; i < function->records; i++) {
        const Record *record = (const Record *)at;
        if (function->address + record->offset == return_address) return record;
        const uint16_t *live_outs = (const uint16_t *)align(record->locations + record->count);
        at = align(live_outs + 2 + 2 * live_outs[1]);
      }
  }
  return NULL;
}

static word *place(word words, word mask) {
  Object *object = (Object *)top;
  require(words < HEAP_BYTES / 8 && (char *)(object->payload + words) < heap + HEAP_BYTES, "out of memory");
  top = (char *)(object->payload + words);
  object->check = CHECK, object->words = words, object->mask = mask;
  return object->payload;
}

static word forward(word reference) {
  if (reference - (word)heap >= HEAP_BYTES) return reference;
  Object *object = (Object *)reference - 1;
  require(object->check == CHECK, "a base is stale, or is not the start of an object");
  if (!object->moved) object->moved = memcpy(place(object->words, object->mask), object->payload, 8 * object->words);
  return (word)object->moved;
}

// The words of a location in the frame that called `callee`, or null for a constant.
static word *resolve(const Location *location, Frame *callee) {
  if (location->kind == CONSTANT || location->kind == CONSTANT_INDEX) return NULL;
  require(location->kind == INDIRECT && (location->reg == RSP || location->reg == RBP), "a root is not in a frame");
  return (word *)((char *)(location->reg == RSP ? callee + 1 : callee->caller) + location->offset);
}

static void forward_frame(const Record *record, Frame *callee) {
  // Pairs share slots, so all are read before any is written.
  static struct { word *slot, value; } updates[MOST_ROOTS];
  size_t count = 0;
  // Three constants come first, of which the last counts the deoptimization values.
  const Location *pair = record->locations + 3 + record->locations[2].offset;
  for (; pair < record->locations + record->count; pair += 2) {
    word *bases = resolve(pair, callee), *derived = resolve(pair + 1, callee);
    for (int lane = 0; bases && derived && lane < pair[1].size / 8; lane++) {
      require(count < MOST_ROOTS, "too many roots in a frame");
      updates[count].slot = derived + lane;
      updates[count++].value = derived[lane] - bases[lane] + forward(bases[lane]);
    }
  }
  while (count--) *updates[count].slot = updates[count].value;
}

static void collect(Frame *frame) {
  if (!heap) start();
  char *old = space;
  space = top;
  const Record *record = find_record(frame->return_address);
  require(record != NULL, "the caller has no stack map");
  for (; record; frame = frame->caller, record = find_record(frame->return_address)) forward_frame(record, frame);
  for (Object *object = (Object *)space; (char *)object < top; object = (Object *)(object->payload + object->words))
    for (word i = 0; i < object->words; i++)
      if (object->mask >> i % 64 & 1) object->payload[i] = forward(object->payload[i]);
  memset(old, POISON, space - old);
}

#define COLLECT() collect(__builtin_frame_address(0))

void *rootward_alloc(word bytes, word ref_mask) {
  require(bytes <= 64 * 8 || !ref_mask, "a record is longer than its mask");
  COLLECT();
  return place((bytes + 7) / 8, ref_mask);
}

void *rootward_alloc_refs(word count) {
  COLLECT();
  return place(count, -1);
}

void *rootward_alloc_bytes(word bytes) {
  COLLECT();
  return place((bytes + 7) / 8, 0);
}

void rootward_collect(void) {
  COLLECT();
  // Not a tail call, which would give up the frame that is being read.
  __asm__ volatile("" ::: "memory");
}
