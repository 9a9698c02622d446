; options: --target=windows
declare i32 @__CxxFrameHandler3(...)
declare void @may_throw()

define ptr addrspace(1) @either(ptr addrspace(1) %a, ptr addrspace(1) %b) personality ptr @__CxxFrameHandler3 {
entry:
  invoke void @may_throw() to label %next unwind label %dispatch
next:
  %field = getelementptr i8, ptr addrspace(1) %b, i64 8
  invoke void @may_throw() to label %done unwind label %dispatch
dispatch:
  %held = phi ptr addrspace(1) [ %a, %entry ], [ %field, %next ]
  %switch = catchswitch within none [label %handler] unwind to caller
handler:
  %pad = catchpad within %switch [ptr null, i32 64, ptr null]
  catchret from %pad to label %caught
caught:
  %loaded = load ptr addrspace(1), ptr addrspace(1) %held
  ret ptr addrspace(1) %loaded
done:
  ret ptr addrspace(1) null
}
