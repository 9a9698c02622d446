declare ptr addrspace(1) @rootward_alloc(i64, i64)

define void @f(ptr addrspace(1) %old, ptr addrspace(1) %a) {
entry:
  store ptr addrspace(1) %a, ptr addrspace(1) %old
  %young = call ptr addrspace(1) @rootward_alloc(i64 8, i64 1)
  store ptr addrspace(1) %a, ptr addrspace(1) %young
  ret void
}
