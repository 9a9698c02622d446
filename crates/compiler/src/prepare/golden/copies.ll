; options: -O2
@pair = global { ptr addrspace(1), i64 } zeroinitializer

define void @typed(ptr addrspace(1) %to) {
  call void @llvm.memcpy.p1.p0.i64(ptr addrspace(1) %to, ptr @pair, i64 16, i1 false)
  ret void
}

define void @untyped(ptr addrspace(1) %to, ptr addrspace(1) %from) {
  call void @llvm.memcpy.p1.p1.i64(ptr addrspace(1) %to, ptr addrspace(1) %from, i64 16, i1 false)
  ret void
}
