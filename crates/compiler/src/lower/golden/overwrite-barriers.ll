; options: --gc=external
define void @rootward_fast_before_store(ptr, ptr, ptr) { ret void }
define void @rootward_fast_before_write(ptr, i64, ptr) { ret void }
define void @rootward_fast_expose(ptr) { ret void }

define void @f(ptr addrspace(1) %a, i64 %n) {
  store ptr addrspace(1) null, ptr addrspace(1) %a
  store i32 0, ptr addrspace(1) %a
  call void @llvm.memset.p1.i64(ptr addrspace(1) %a, i8 0, i64 %n, i1 false)
  ret void
}
