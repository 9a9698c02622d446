declare void @take_raw(ptr)

define void @f(ptr addrspace(1) %a) {
  %variable = alloca ptr addrspace(1)
  store ptr addrspace(1) %a, ptr %variable
  call void @take_raw(ptr %variable)
  ret void
}

define void @dynamic(i64 %n) {
  %array = alloca ptr addrspace(1), i64 %n
  call void @take_raw(ptr %array)
  ret void
}
