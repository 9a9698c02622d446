# A port of workloads/persistent_map.c.
import std/[os, strutils]

const keys = 1 shl 15
const versionCount = 64
const updatesPerVersion = 256

type Map = ref object
  left, right: Map
  key, value: int

proc nextRandom(state: var uint64): int =
  state = state * 6364136223846793005'u64 + 1442695040888963407'u64
  int(state shr 33)

proc with(map: Map, key, value: int): Map =
  if map.isNil: Map(key: key, value: value)
  elif key == map.key: Map(left: map.left, right: map.right, key: key, value: value)
  elif key < map.key: Map(left: with(map.left, key, value), right: map.right, key: map.key, value: map.value)
  else: Map(left: map.left, right: with(map.right, key, value), key: map.key, value: map.value)

proc find(root: Map, key: int): int =
  var map {.cursor.} = root
  while not map.isNil and map.key != key:
    map = if key < map.key: map.left else: map.right
  if map.isNil: 0 else: map.value

proc main(updates: int) =
  var (state, sum) = (1'u64, 0)
  var versions = newSeq[Map](versionCount)
  var map: Map
  for i in 0 ..< updates:
    map = with(map, nextRandom(state) mod keys, i)
    if i mod updatesPerVersion == 0: versions[i div updatesPerVersion mod versionCount] = map
    if i mod 8 == 0: sum += find(versions[i div 8 mod versionCount], nextRandom(state) mod keys)
  echo sum

main(parseInt(paramStr(1)))
