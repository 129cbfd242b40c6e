// Usage: java -cp 'JARS/*' Ask.java KAFKA TOPIC REPLY_TOPIC AGENT TEXT
import java.io.File;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.util.Map;
import java.util.UUID;
import org.apache.avro.Schema;
import org.apache.avro.generic.*;
import org.apache.avro.message.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

public class Ask {
  public static void main(String[] args) throws Exception {
    Map<String, Object> config = Map.of("bootstrap.servers", args[0]);
    String topic = args[1], replyTopic = args[2], agent = args[3], id = UUID.randomUUID().toString();
    Schema inbox = new Schema.Parser().parse(new File("schemas/inbox/v1.avsc"));
    Schema replies = new Schema.Parser().parse(new File("schemas/replies/v1.avsc"));
    var message = new GenericRecordBuilder(inbox).set("text", args[4]).set("id", id).set("reply_to", replyTopic);
    ByteBuffer value = new BinaryMessageEncoder<GenericRecord>(GenericData.get(), inbox).encode(message.build());
    var decoder = new BinaryMessageDecoder<GenericRecord>(GenericData.get(), replies);

    try (var producer = new KafkaProducer<>(config, new StringSerializer(), new ByteBufferSerializer());
        var consumer = new KafkaConsumer<>(config, new StringDeserializer(), new ByteArrayDeserializer())) {
      // Find the end of the reply topic before sending, so that a quick reply is not missed.
      var partitions = consumer.partitionsFor(replyTopic).stream()
          .map(each -> new TopicPartition(replyTopic, each.partition())).toList();
      consumer.assign(partitions);
      consumer.endOffsets(partitions).forEach(consumer::seek);
      producer.send(new ProducerRecord<>(topic, agent, value)).get();

      for (var deadline = Instant.now().plusSeconds(60); Instant.now().isBefore(deadline); ) {
        for (var record : consumer.poll(Duration.ofSeconds(1))) {
          if (id.equals(record.key())) {
            GenericRecord reply = decoder.decode(record.value());
            System.out.println(reply.get("status") + ": " + reply.get("text"));
            return;
          }
        }
      }
      throw new IllegalStateException("No reply within a minute.");
    }
  }
}
