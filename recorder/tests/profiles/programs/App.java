public class App {
    static long sink;

    static void stir(int count) {
        long value = sink;
        for (int n = 0; n < count; n++) value = (value ^ value >>> 29) * 31 + n;
        sink = value;
    }

    static void stir(String[] words) {
        for (String word : words) sink += new int[1 << 16].length + word.length();
    }

    public static void main(String[] arguments) {
        Runnable round = () -> {
            stir(200_000);
            stir(new String[] {"a", "b"});
        };
        for (long start = System.nanoTime(); System.nanoTime() - start < 500_000_000; ) round.run();
    }
}
