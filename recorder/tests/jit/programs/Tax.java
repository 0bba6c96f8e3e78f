package org.pricing;

public class Tax {
    public static long of(long value) {
        for (int n = 0; n < 100_000; n++) value = (value ^ value >>> 29) * 0x9e3779b97f4a7c15L + n;
        return value;
    }
}
