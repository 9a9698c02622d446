@slot = global ptr addrspace(1) null

define void @f(ptr addrspace(1) %a) {
  %bits = ptrtoint ptr addrspace(1) %a to i64
  store atomic i64 %bits, ptr @slot seq_cst, align 8
  ret void
}
