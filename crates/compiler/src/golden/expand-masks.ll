define i64 @f(ptr addrspace(1) %a) {
  %object = call ptr addrspace(1) @llvm.ptrmask.p1.i64(ptr addrspace(1) %a, i64 -8)
  %x = load i64, ptr addrspace(1) %object
  ret i64 %x
}
