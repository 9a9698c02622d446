// The same as workloads/splay.c.
final class Splay {
  static final int NODES = 8000, PAYLOAD_DEPTH = 4, LEAF_NUMBERS = 6;

  static final class Payload {
    Payload left, right;
    long[] numbers;
  }

  static final class Node {
    Node left, right;
    Payload payload;
    long key;
  }

  static Node root;
  static long state = 1;

  static long nextRandom() {
    state = state * 6364136223846793005L + 1442695040888963407L;
    return state >>> 33;
  }

  static Payload makePayload(int depth, long key) {
    Payload payload = new Payload();
    if (depth == 0) {
      payload.numbers = new long[LEAF_NUMBERS];
      payload.numbers[0] = key;
    } else {
      payload.left = makePayload(depth - 1, key);
      payload.right = makePayload(depth - 1, key + 1);
    }
    return payload;
  }

  static Node splay(Node top, long key) {
    Node sides = new Node(), smaller = sides, larger = sides;
    while (key != top.key) {
      Node child = key < top.key ? top.left : top.right;
      if (child == null) break;
      if (key < top.key) {
        if (key < child.key) {
          top.left = child.right; child.right = top; top = child;
          if (top.left == null) break;
        }
        larger.left = top; larger = top; top = top.left;
      } else {
        if (key > child.key) {
          top.right = child.left; child.left = top; top = child;
          if (top.right == null) break;
        }
        smaller.right = top; smaller = top; top = top.right;
      }
    }
    smaller.right = top.left; larger.left = top.right;
    top.left = sides.right; top.right = sides.left;
    return top;
  }

  static void insert(long key) {
    Node node = new Node();
    node.key = key;
    node.payload = makePayload(PAYLOAD_DEPTH, key);
    if (root != null) {
      Node top = splay(root, key);
      if (key > top.key) { node.left = top; node.right = top.right; top.right = null; }
      else { node.right = top; node.left = top.left; top.left = null; }
    }
    root = node;
  }

  static long removeNearest(long key) {
    Node top = splay(root, key);
    if (top.left != null) {
      root = splay(top.left, Long.MAX_VALUE);
      root.right = top.right;
    } else {
      root = top.right;
    }
    Payload payload = top.payload;
    while (payload.right != null) payload = payload.right;
    return payload.numbers[0];
  }

  public static void main(String[] arguments) {
    long replacements = Long.parseLong(arguments[0]), sum = 0;
    for (int i = 0; i < NODES; i++) insert(nextRandom());
    for (long i = 0; i < replacements; i++) {
      insert(nextRandom());
      sum += removeNearest(nextRandom());
    }
    System.out.println(sum);
  }
}
