package example.orders;

interface OrderHandler {
    void handle(String messageId, Order order);
}
