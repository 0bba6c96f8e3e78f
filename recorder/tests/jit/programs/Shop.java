package com.shop;

import com.sun.management.HotSpotDiagnosticMXBean;
import com.sun.net.httpserver.HttpServer;
import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.Arrays;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Collectors;

/** Its argument names the job to do. */
public class Shop {
    static long sink;
    static Object garbage;

    static void trace() {
        System.out.println(Arrays.stream(new Throwable().getStackTrace()).skip(1)
            .filter(it -> "Shop.java".equals(it.getFileName()))
            .map(it -> String.valueOf(it.getLineNumber())).collect(Collectors.joining(" ")));
    }

    static void awaitInput() {
        try {
            System.in.read();
        } catch (IOException error) {
            throw new IllegalStateException(error);
        }
    }

    static class Größe {
        Größe(int[] sizes) {
            for (int size : sizes) {
                trace(); new File("mark").mkdir(); awaitInput();
            }
        }
    }

    static synchronized void nested(int depth) {
        Runnable make = () -> new Größe(
            new int[] {1}
        );
        try {
            sink /= depth;
            nested(depth - 1);
        } catch (ArithmeticException expected) {
            make.run();
        }
    }

    static long firstLeaf(long value) {
        value |= 2;
        return value * (value + 5) * (value + 7) * (value + 9) * (value + 11); // The slow line.
    }

    static long secondLeaf(long value) {
        return (value * (value + 1) * (value + 3) * (value + 5) * (value + 7)) >>> 9;
    }

    static long one(long value) {
        return firstLeaf(value);
    }

    static long other(long value) {
        return secondLeaf(value);
    }

    static long alternate(long value) {
        for (int n = 0; n < 100_000; n++) value = other(one(value));
        return value;
    }

    static void library() {
        while (isBefore(0.6)) {
            sink = org.pricing.Tax.of(sink);
            for (int n = 0; n < 1000; n++) garbage = new long[100];
        }
    }

    /** One thread accepts, and those of a pool read and reply. */
    static void serve(ExecutorService pool) throws IOException {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
        server.setExecutor(pool);
        server.createContext("/", exchange -> {
            if (exchange.getRequestURI().getPath().equals("/tax")) library();
            exchange.sendResponseHeaders(204, -1);
            exchange.close();
        });
        server.start();
        for (String path : new String[] {"/cart", "/tax", "/cart"}) {
            URI.create("http://127.0.0.1:" + server.getAddress().getPort() + path).toURL().openStream().close();
        }
        server.stop(0);
        pool.shutdown();
    }

    static boolean isBefore(double seconds) {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < seconds * 1e9;
    }

    static String flag() {
        HotSpotDiagnosticMXBean jvm = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
        return jvm.getVMOption("DebugNonSafepoints").getValue();
    }

    public static void main(String[] arguments) throws IOException {
        if (arguments[0].equals("trace")) {
            nested(2);
        } else if (arguments[0].equals("library")) {
            library();
        } else if (arguments[0].equals("serve")) {
            serve(Executors.newFixedThreadPool(2));
        } else if (arguments[0].equals("serve-stealing")) {
            serve(Executors.newWorkStealingPool(2));
        } else if (arguments[0].equals("forever")) {
            Thread reader = new Thread(Shop::awaitInput);
            reader.start();
            System.out.println("ready");
            while (reader.isAlive()) sink = alternate(sink);
            System.out.println("DebugNonSafepoints: " + flag());
        } else {
            while (flag().equals("false") && isBefore(20)) sink++;
            for (int n = 0; n < 1000; n++) sink = alternate(sink);
        }
    }
}
