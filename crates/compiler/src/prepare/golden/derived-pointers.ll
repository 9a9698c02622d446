; options: --tags=low:1
declare void @work()

define i64 @f(ptr addrspace(1) %a) {
  %bits = ptrtoint ptr addrspace(1) %a to i64
  %untagged = sub i64 %bits, 1
  call void @work()
  %object = inttoptr i64 %untagged to ptr addrspace(1)
  %x = load i64, ptr addrspace(1) %object
  ret i64 %x
}
