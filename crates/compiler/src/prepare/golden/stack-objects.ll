declare void @take(ptr addrspace(1))

define void @f() {
  %object = alloca i64, addrspace(1)
  call void @take(ptr addrspace(1) %object)
  ret void
}
