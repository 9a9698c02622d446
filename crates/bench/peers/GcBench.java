// The same as workloads/gcbench.c.
final class GcBench {
  static final int NUMBERS = 500000;

  static final class Node {
    Node left, right;
    int depth, unused;
  }

  static long nodesAt(int depth) { return (2L << depth) - 1; }

  static Node populate(Node node, int depth) {
    node.depth = depth;
    if (depth > 0) {
      node.left = new Node();
      node.right = new Node();
      populate(node.left, depth - 1);
      populate(node.right, depth - 1);
    }
    return node;
  }

  static Node build(int depth) {
    Node left = depth > 0 ? build(depth - 1) : null;
    Node right = depth > 0 ? build(depth - 1) : null;
    Node node = new Node();
    node.left = left;
    node.right = right;
    node.depth = depth;
    return node;
  }

  static long descend(Node node, long path) {
    long sum = 0;
    for (; node != null; path >>= 1) {
      sum += node.depth;
      node = (path & 1) != 0 ? node.left : node.right;
    }
    return sum;
  }

  public static void main(String[] arguments) {
    int most = Integer.parseInt(arguments[0]);
    System.out.println("stretch " + descend(build(most + 2), 0));
    Node lasting = populate(new Node(), most);
    double[] numbers = new double[NUMBERS];
    for (int i = 1; i < NUMBERS / 2; i++) numbers[i] = 1.0 / i;
    for (int depth = 4; depth <= most; depth += 2) {
      long trees = 2 * nodesAt(most + 2) / nodesAt(depth), sum = 0;
      for (long i = 0; i < trees; i++) sum += descend(populate(new Node(), depth), i);
      for (long i = 0; i < trees; i++) sum += descend(build(depth), i);
      System.out.println("depth " + depth + " " + sum);
    }
    System.out.println("lasting " + descend(lasting, 0x5555) + " " + (long) (1 / numbers[1024]));
  }
}
