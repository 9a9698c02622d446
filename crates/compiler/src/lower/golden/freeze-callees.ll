define ptr addrspace(1) @f(ptr addrspace(1) %a, { i64, ptr } %closure) {
  %code = extractvalue { i64, ptr } %closure, 1
  call void %code()
  ret ptr addrspace(1) %a
}
