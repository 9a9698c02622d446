; options: --gc=rc
declare void @take_raw(ptr)

define void @f(ptr addrspace(1) %a) {
  %variable = alloca ptr addrspace(1)
  store ptr addrspace(1) %a, ptr %variable
  call void @take_raw(ptr %variable)
  ret void
}
