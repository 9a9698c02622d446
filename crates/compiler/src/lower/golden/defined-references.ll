define ptr addrspace(1) @f(ptr addrspace(1) %a, i1 %is_set) {
  %x = select i1 %is_set, ptr addrspace(1) %a, ptr addrspace(1) undef
  ret ptr addrspace(1) %x
}
