; options: --gc=rc
define void @f(ptr addrspace(1) %object, ptr addrspace(1) %new) {
entry:
  store ptr addrspace(1) %new, ptr addrspace(1) %object
  ret void
}
