import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;

/**
 * Prints a line for each of a connector's events: the routing key that Debezium Server's RabbitMQ
 * sink would give it, a tab, and its body.
 *
 * <p>Any input stops it from saving its offset, so that its successor has something to replay. It
 * ends when its input does.
 */
public final class Capture {
    private static final OutputStream OUTPUT = new FileOutputStream(FileDescriptor.out);
    private static volatile boolean savesOffsets = true;

    private Capture() {}

    public static void main(String[] arguments) throws IOException {
        Properties properties = new Properties();
        try (InputStream file = Files.newInputStream(Path.of(arguments[0]))) {
            properties.load(file);
        }
        DebeziumEngine<ChangeEvent<String, String>> engine = DebeziumEngine.create(Json.class)
                .using(properties)
                .using(Capture::ended)
                .notifying(Capture::print)
                .build();
        new Thread(engine).start();
        while (System.in.read() >= 0) {
            savesOffsets = false;
        }
        Runtime.getRuntime().halt(0);
    }

    private static void print(
            List<ChangeEvent<String, String>> events,
            DebeziumEngine.RecordCommitter<ChangeEvent<String, String>> committer)
            throws InterruptedException {
        for (ChangeEvent<String, String> event : events) {
            String body = event.value() == null ? "default" : event.value();
            try {
                OUTPUT.write((event.destination() + "\t" + body + "\n").getBytes(StandardCharsets.UTF_8));
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
        if (savesOffsets) {
            for (ChangeEvent<String, String> event : events) {
                committer.markProcessed(event);
            }
            committer.markBatchFinished();
        }
    }

    private static void ended(boolean success, String message, Throwable error) {
        System.err.println(message);
        if (error != null) {
            error.printStackTrace();
        }
        Runtime.getRuntime().halt(1);
    }
}
