; options: rewrite
define i64 @f(ptr addrspace(1) %a) gc "statepoint-example" {
  %offset = call i64 @llvm.experimental.gc.get.pointer.offset.p1(ptr addrspace(1) %a)
  ret i64 %offset
}
