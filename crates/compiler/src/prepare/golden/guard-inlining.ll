; options: --deopt
define i64 @inner(i1 %holds) {
  call void (i1, ...) @llvm.experimental.guard(i1 %holds) [ "deopt"(i32 1) ]
  ret i64 0
}

define i64 @middle(i1 %holds) {
  %result = call i64 @inner(i1 %holds) [ "deopt"(i32 2) ]
  ret i64 %result
}

define i64 @outer(i1 %holds) {
  %result = call i64 @middle(i1 %holds)
  ret i64 %result
}
