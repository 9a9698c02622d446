; options: -O2
define i64 @f(ptr addrspace(1) %a) {
  %bits = ptrtoint ptr addrspace(1) %a to i64
  ret i64 %bits
}
