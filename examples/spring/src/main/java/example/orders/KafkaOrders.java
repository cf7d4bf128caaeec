package example.orders;

import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Profile;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.Payload;
import org.springframework.stereotype.Component;
import org.springframework.util.backoff.FixedBackOff;
import tools.jackson.databind.json.JsonMapper;

@Component
@Profile("kafka")
class KafkaOrders {
    private final OrderHandler handler;
    private final JsonMapper json;

    KafkaOrders(OrderHandler handler, JsonMapper json) {
        this.handler = handler;
        this.json = json;
    }

    /** Retries without limit. The default handler skips a record after ten attempts. */
    @Bean
    static DefaultErrorHandler errorHandler() {
        return new DefaultErrorHandler(new FixedBackOff(200, FixedBackOff.UNLIMITED_ATTEMPTS));
    }

    @KafkaListener(topics = "orders")
    void onMessage(@Header("message-id") String messageId, @Payload String body) {
        handler.handle(messageId, json.readValue(body, Order.class));
    }
}
