; Each kind of value and of call. reader.c says what the first value of a state means.

declare ptr addrspace(1) @rootward_alloc_bytes(i64)
declare void @report()
declare [9 x i64] @report_wide()
declare i32 @__gcc_personality_v0(...)

@global = global i64 u0x61

define internal ptr addrspace(1) @pair(i64 %first) noinline {
  %object = call ptr addrspace(1) @rootward_alloc_bytes(i64 16) [ "deopt"(i32 0) ]
  %second = getelementptr i64, ptr addrspace(1) %object, i64 1
  %next = add i64 %first, 1
  store i64 %first, ptr addrspace(1) %object
  store i64 %next, ptr addrspace(1) %second
  ret ptr addrspace(1) %object
}

define void @numbers(i8 %byte, float %single, double %real, i1 %bit) noinline {
  %local = alloca i64
  store i64 u0x51, ptr %local
  %short = zext i8 %byte to i16
  call void @report() [ "deopt"(i32 6, ptr %local, ptr @global, i8 %byte, float %single, double %real, i1 %bit,
                                i32 -1, i64 -2, i64 u0x123456789a, ptr addrspace(1) null) ]
  %half = bitcast i16 %short to half
  %brain = bitcast i16 %short to bfloat
  call void @report() [ "deopt"(i32 0, half 1.0, half %half, bfloat %brain) ]
  call void @report() [ "deopt"() ]
  call void @report()
  ret void
}

define void @references(ptr addrspace(1) %a, i64 %one) noinline personality ptr @__gcc_personality_v0 {
entry:
  %b = call ptr addrspace(1) @pair(i64 u0xb0)
  %fixed = getelementptr i64, ptr addrspace(1) %a, i64 1
  %indexed = getelementptr i64, ptr addrspace(1) %b, i64 %one
  %dynamic = alloca i64, i64 %one
  store i64 u0xd0, ptr %dynamic
  br label %loop
loop:
  %x = phi ptr addrspace(1) [ %a, %entry ], [ %indexed, %again ]
  %count = phi i64 [ 0, %entry ], [ %next, %again ]
  invoke void @report() [ "deopt"(i32 14, ptr addrspace(1) %x, ptr addrspace(1) %fixed, ptr %dynamic, i64 %count) ]
    to label %again unwind label %pad
again:
  %next = add i64 %count, 1
  %more = icmp ult i64 %count, %one
  br i1 %more, label %loop, label %done
done:
  %wide = call [9 x i64] @report_wide() [ "deopt"(i32 2, ptr addrspace(1) %b) ]
  ret void
pad:
  %exception = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %exception
}

define i64 @guarded(ptr addrspace(1) %a, i1 %holds) noinline {
  call void (i1, ...) @llvm.experimental.guard(i1 %holds) [ "deopt"(i32 2, ptr addrspace(1) %a) ]
  ret i64 0
}

define i32 @main() {
  call void @numbers(i8 -1, float 1.0, double 2.0, i1 true)
  %a = call ptr addrspace(1) @pair(i64 u0xa0)
  call void @references(ptr addrspace(1) %a, i64 1)
  %outer = call ptr addrspace(1) @pair(i64 u0xc0)
  %result = call i64 @guarded(ptr addrspace(1) %a, i1 false) [ "deopt"(i32 2, ptr addrspace(1) %outer) ]
  %status = trunc i64 %result to i32
  ret i32 %status
}
