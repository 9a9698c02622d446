; options: --gc=external
define void @rootward_fast_after_store(ptr, ptr, ptr) { ret void }
define void @rootward_fast_after_write(ptr, i64, ptr) { ret void }
define void @rootward_fast_expose(ptr) { ret void }

define void @f(<2 x ptr addrspace(1)> %pair, ptr addrspace(1) %to) {
  call void @llvm.masked.store.v2p1.p1(<2 x ptr addrspace(1)> %pair, ptr addrspace(1) %to, <2 x i1> <i1 0, i1 1>)
  ret void
}
