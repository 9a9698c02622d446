declare void @work()

define void @f(ptr addrspace(1) %a, ptr addrspace(1) %b, i64 %n) {
  %buffer = alloca [16 x i8]
  call void @llvm.memcpy.p0.p1.i64(ptr %buffer, ptr addrspace(1) %a, i64 %n, i1 false)
  call void @work()
  call void @llvm.memcpy.p1.p0.i64(ptr addrspace(1) %b, ptr %buffer, i64 %n, i1 false)
  ret void
}
