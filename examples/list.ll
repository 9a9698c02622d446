; Builds a list of a million cells and prints their sum. The collector moves the cells as it grows.

%cell = type { ptr addrspace(1), i64 }

@format = private constant [16 x i8] c"the sum is %ld\0A\00"

declare ptr addrspace(1) @rootward_alloc(i64, i64)
declare i32 @printf(ptr, ...)

define i32 @main() {
entry:
  br label %grow

grow:
  %n = phi i64 [ 1, %entry ], [ %next.n, %grow ]
  %list = phi ptr addrspace(1) [ null, %entry ], [ %cell, %grow ]
  %cell = call ptr addrspace(1) @rootward_alloc(i64 16, i64 1) ; 16 bytes, and word 0 is a reference
  store ptr addrspace(1) %list, ptr addrspace(1) %cell
  %field = getelementptr %cell, ptr addrspace(1) %cell, i32 0, i32 1
  store i64 %n, ptr addrspace(1) %field
  %next.n = add i64 %n, 1
  %full = icmp eq i64 %n, 1000000
  br i1 %full, label %add, label %grow

add:
  %at = phi ptr addrspace(1) [ %cell, %grow ], [ %rest, %add ]
  %sum = phi i64 [ 0, %grow ], [ %next.sum, %add ]
  %value.at = getelementptr %cell, ptr addrspace(1) %at, i32 0, i32 1
  %value = load i64, ptr addrspace(1) %value.at
  %next.sum = add i64 %sum, %value
  %rest = load ptr addrspace(1), ptr addrspace(1) %at
  %end = icmp eq ptr addrspace(1) %rest, null
  br i1 %end, label %done, label %add

done:
  call i32 (ptr, ...) @printf(ptr @format, i64 %next.sum)
  ret i32 0
}
