# A port of workloads/binary_trees.c.
import std/[os, strutils]

type Tree = ref object
  left, right: Tree

proc build(depth: int): Tree =
  if depth == 0: Tree() else: Tree(left: build(depth - 1), right: build(depth - 1))

proc count(tree: Tree): int =
  if tree.left.isNil: 1 else: 1 + count(tree.left) + count(tree.right)

proc buildAndCount(depth: int): int = count(build(depth))

proc main(most: int) =
  echo "stretch ", buildAndCount(most + 1)
  let lasting = build(most)
  for depth in countup(4, most, 2):
    var nodes = 0
    for _ in 1 .. 1 shl (most - depth + 4): nodes += buildAndCount(depth)
    echo "depth ", depth, " ", nodes
  echo "lasting ", count(lasting)

main(parseInt(paramStr(1)))
