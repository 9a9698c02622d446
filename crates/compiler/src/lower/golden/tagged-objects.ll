; options: --tags=low:1
declare void @work()
declare ptr addrspace(1) @rootward_alloc(i64, i64)

define ptr addrspace(1) @f() {
  %object = call ptr addrspace(1) @rootward_alloc(i64 8, i64 0)
  call void @work()
  %value = getelementptr i8, ptr addrspace(1) %object, i64 1
  ret ptr addrspace(1) %value
}
