/** Keeps the JVM's compilers, collector and signal handlers busy. */
public class Busy {
    public static void main(String[] arguments) {
        long start = System.nanoTime();
        int caught = 0;
        while (System.nanoTime() - start < 500_000_000L) {
            StringBuilder text = caught % 2 == 0 ? null : new StringBuilder();
            try {
                caught += text.append(start).length() > 0 ? 1 : 0;
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        System.out.println("{}");
    }
}
