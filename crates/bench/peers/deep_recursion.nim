# A port of workloads/deep_recursion.c.
import std/[os, strutils]

const length = 50000
const scratch = 8

type List = ref object
  next: List
  value: int

proc numbers(start, count: int): List {.noinline.} =
  for offset in countdown(count - 1, 0): result = List(next: move result, value: start + offset)

proc sum(first: List): int =
  var list {.cursor.} = first
  while not list.isNil:
    result += list.value
    list = list.next

proc map(list: List): List =
  if list.isNil: return nil
  let held = numbers(sum(numbers(list.value, scratch)) mod 1000003, 1)
  let rest = map(list.next)
  List(next: rest, value: held.value + list.value mod 2)

proc main(passes: int) =
  var list = numbers(0, length)
  for _ in 1 .. passes: list = map(list)
  echo sum(list)

main(parseInt(paramStr(1)))
