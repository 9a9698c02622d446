define i64 @f(i64 %n) {
  %two = add i64 1, 1
  %same = bitcast i64 %n to i64
  %sum = add i64 %same, %two
  ret i64 %sum
}
