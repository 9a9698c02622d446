<?php
// The same as workloads/cycles.c.
final class Node { public $other; }

function cpu_seconds() {
  $usage = getrusage();
  return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec'] + ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

gc_disable();
for ($cycles = (int)$argv[1]; $cycles > 0; $cycles--) {
  $first = new Node;
  $second = new Node;
  $first->other = $second;
  $second->other = $first;
}
unset($first, $second);
$start = cpu_seconds();
$freed = gc_collect_cycles();
fprintf(STDERR, "collect\t%f\n", cpu_seconds() - $start);
echo $freed, "\n";
