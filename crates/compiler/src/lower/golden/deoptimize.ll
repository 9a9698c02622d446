; options: --deopt
define i64 @f(i32 %why) {
  %result = call i64 (...) @llvm.experimental.deoptimize.i64(i32 %why) [ "deopt"(i32 7) ]
  ret i64 %result
}
