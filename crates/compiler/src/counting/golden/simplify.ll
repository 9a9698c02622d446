; options: --gc=rc
declare void @take(ptr addrspace(1))

define ptr addrspace(1) @f(ptr addrspace(1) %object, ptr addrspace(1) %new) {
  %old = atomicrmw xchg ptr addrspace(1) %object, ptr addrspace(1) %new seq_cst
  call void @take(ptr addrspace(1) undef)
  ret ptr addrspace(1) %old
}
