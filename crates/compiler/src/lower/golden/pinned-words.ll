declare void @work()

define void @f(ptr addrspace(1) %from, ptr addrspace(1) %to) {
  %word = load i64, ptr addrspace(1) %from
  call void @work()
  store i64 %word, ptr addrspace(1) %to
  ret void
}
