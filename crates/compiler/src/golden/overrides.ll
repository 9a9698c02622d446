declare i64 @log(i64)

define i64 @f(i64 %n) {
  %r = call i64 @log(i64 %n)
  ret i64 %r
}
