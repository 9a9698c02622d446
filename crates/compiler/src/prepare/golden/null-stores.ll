; options: -O2
declare ptr addrspace(1) @make()

define void @f(ptr addrspace(1) %cache) {
  store ptr addrspace(1) null, ptr addrspace(1) %cache
  %table = call ptr addrspace(1) @make()
  store ptr addrspace(1) %table, ptr addrspace(1) %cache
  ret void
}
