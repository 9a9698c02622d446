declare void @work()

define i64 @f(ptr addrspace(1) %start, ptr addrspace(1) %at) {
  %start.bits = ptrtoint ptr addrspace(1) %start to i64
  call void @work()
  %at.bits = ptrtoint ptr addrspace(1) %at to i64
  %distance = sub i64 %at.bits, %start.bits
  ret i64 %distance
}
