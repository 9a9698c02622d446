; options: --gc=rc -O2
define internal tailcc i64 @peek(ptr addrspace(1) %box) {
entry:
  %value = load i64, ptr addrspace(1) %box
  ret i64 %value
}

define internal ptr addrspace(1) @box(ptr addrspace(1) %value) {
entry:
  %new = call ptr addrspace(1) @rootward_alloc_refs(i64 1)
  store ptr addrspace(1) %value, ptr addrspace(1) %new
  ret ptr addrspace(1) %new
}

define tailcc i64 @f(ptr addrspace(1) %value) {
entry:
  %box = call ptr addrspace(1) @box(ptr addrspace(1) %value)
  %result = musttail call tailcc i64 @peek(ptr addrspace(1) %box)
  ret i64 %result
}

declare ptr addrspace(1) @rootward_alloc_refs(i64)
