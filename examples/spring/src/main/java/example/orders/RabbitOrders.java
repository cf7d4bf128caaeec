package example.orders;

import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.annotation.Queue;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.context.annotation.Profile;
import org.springframework.stereotype.Component;
import tools.jackson.databind.json.JsonMapper;

@Component
@Profile("rabbitmq")
class RabbitOrders {
    private final OrderHandler handler;
    private final JsonMapper json;

    RabbitOrders(OrderHandler handler, JsonMapper json) {
        this.handler = handler;
        this.json = json;
    }

    /** The container acks when this returns, and requeues when it throws. */
    @RabbitListener(queuesToDeclare = @Queue("orders"))
    void onMessage(Message message) {
        handler.handle(message.getMessageProperties().getMessageId(), json.readValue(message.getBody(), Order.class));
    }
}
