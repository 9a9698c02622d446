; options: -O2
declare ptr addrspace(1) @rootward_alloc(i64, i64)

define ptr addrspace(1) @f() {
  %object = call ptr addrspace(1) @rootward_alloc(i64 8, i64 0)
  ret ptr addrspace(1) %object
}
