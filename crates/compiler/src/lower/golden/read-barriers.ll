; options: --gc=external
define ptr @rootward_fast_load(ptr, ptr %value, ptr) { ret ptr %value }
define void @rootward_fast_before_read(ptr, i64, ptr) { ret void }
define void @rootward_fast_expose(ptr) { ret void }

define ptr addrspace(1) @f(ptr addrspace(1) %a) {
  %b = load ptr addrspace(1), ptr addrspace(1) %a
  %c = atomicrmw xchg ptr addrspace(1) %b, ptr addrspace(1) null seq_cst
  ret ptr addrspace(1) %c
}
