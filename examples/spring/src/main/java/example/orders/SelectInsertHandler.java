package example.orders;

import org.springframework.context.annotation.Profile;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/** Faulty: two instances that process the message concurrently both find no order, and both place it. */
@Service
@Profile("wrong")
class SelectInsertHandler implements OrderHandler {
    private final Shop shop;

    SelectInsertHandler(Shop shop) {
        this.shop = shop;
    }

    @Override
    @Transactional
    public void handle(String messageId, Order order) {
        if (!shop.hasOrder(order)) {
            shop.placeOrder(order);
        }
    }
}
