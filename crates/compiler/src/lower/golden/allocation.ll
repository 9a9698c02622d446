; options: -O2
declare ptr addrspace(1) @rootward_alloc(i64, i64)
declare ptr addrspace(1) @rootward_alloc_refs(i64)

define ptr addrspace(1) @records() {
entry:
  %inner = call ptr addrspace(1) @rootward_alloc(i64 8, i64 0)
  %outer = call ptr addrspace(1) @rootward_alloc(i64 8, i64 1)
  store ptr addrspace(1) %inner, ptr addrspace(1) %outer
  ret ptr addrspace(1) %outer
}

define ptr addrspace(1) @array(i64 %length) {
entry:
  %array = call ptr addrspace(1) @rootward_alloc_refs(i64 %length)
  ret ptr addrspace(1) %array
}
