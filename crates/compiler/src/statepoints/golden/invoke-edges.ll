; options: rewrite
declare ptr addrspace(1) @make()
declare i32 @personality(...)

define ptr addrspace(1) @f(i1 %wanted) gc "statepoint-example" personality ptr @personality {
entry:
  br i1 %wanted, label %try, label %done
try:
  %new = invoke ptr addrspace(1) @make() to label %done unwind label %pad
done:
  %result = phi ptr addrspace(1) [ null, %entry ], [ %new, %try ]
  ret ptr addrspace(1) %result
pad:
  %exception = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %exception
}
