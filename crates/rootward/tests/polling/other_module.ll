declare i64 @native_jump(i64)
declare i64 @native_variadic(i64, ...)

define i64 @ring_in_other_module(i64 %left) {
  %result = musttail call i64 @native_jump(i64 %left)
  ret i64 %result
}

define i64 @forward_variadic(i64 %first, ...) noinline {
  %result = musttail call i64 (i64, ...) @native_variadic(i64 %first, ...)
  ret i64 %result
}

define i64 @call_forwarder(i64 %value) {
  %result = call i64 (i64, ...) @forward_variadic(i64 %value, i64 10)
  ret i64 %result
}
