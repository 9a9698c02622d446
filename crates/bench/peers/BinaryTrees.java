// The same as workloads/binary_trees.c.
final class BinaryTrees {
  record Tree(Tree left, Tree right) {}

  static Tree build(int depth) {
    Tree left = depth > 0 ? build(depth - 1) : null;
    Tree right = depth > 0 ? build(depth - 1) : null;
    return new Tree(left, right);
  }

  static long count(Tree tree) { return tree.left != null ? 1 + count(tree.left) + count(tree.right) : 1; }

  public static void main(String[] arguments) {
    int most = Integer.parseInt(arguments[0]);
    System.out.println("stretch " + count(build(most + 1)));
    Tree lasting = build(most);
    for (int depth = 4; depth <= most; depth += 2) {
      long nodes = 0;
      for (long trees = 1L << (most - depth + 4); trees > 0; trees--) nodes += count(build(depth));
      System.out.println("depth " + depth + " " + nodes);
    }
    System.out.println("lasting " + count(lasting));
  }
}
