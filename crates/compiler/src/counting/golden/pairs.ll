; options: --gc=rc -O2
define tailcc ptr addrspace(1) @rest(ptr addrspace(1) %list) {
entry:
  %field = getelementptr i8, ptr addrspace(1) %list, i64 8
  %rest = load ptr addrspace(1), ptr addrspace(1) %field
  ret ptr addrspace(1) %rest
}

define ptr addrspace(1) @box(ptr addrspace(1) %value) nounwind {
entry:
  %new = call ptr addrspace(1) @rootward_alloc_refs(i64 1)
  store ptr addrspace(1) %value, ptr addrspace(1) %new
  ret ptr addrspace(1) %new
}

define ptr addrspace(1) @twice(ptr addrspace(1) %value) nounwind {
entry:
  %inner = call ptr addrspace(1) @box(ptr addrspace(1) %value)
  %outer = call ptr addrspace(1) @box(ptr addrspace(1) %inner)
  ret ptr addrspace(1) %outer
}

declare ptr addrspace(1) @rootward_alloc_refs(i64)
