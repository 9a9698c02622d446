; options: --threads
declare ptr @take(i64)

define ptr @malloc(i64 %bytes) {
  %block = musttail call ptr @take(i64 %bytes)
  ret ptr %block
}

define void @free(ptr %block) {
  ret void
}
