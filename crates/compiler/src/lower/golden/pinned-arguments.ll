declare void @take_raw(ptr)

define void @f(ptr addrspace(1) %a) {
  %raw = addrspacecast ptr addrspace(1) %a to ptr
  call void @take_raw(ptr %raw)
  ret void
}
