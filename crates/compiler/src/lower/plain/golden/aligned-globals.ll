; options: --references=all
@buffer = global [64 x i8] zeroinitializer, align 1
@words = global [16 x i64] zeroinitializer
