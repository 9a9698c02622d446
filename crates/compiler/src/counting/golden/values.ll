; options: --gc=rc
declare void @take(ptr addrspace(1))

define void @f(ptr addrspace(1) %a) {
entry:
  %field = load ptr addrspace(1), ptr addrspace(1) %a
  call void @take(ptr addrspace(1) %field)
  ret void
}
