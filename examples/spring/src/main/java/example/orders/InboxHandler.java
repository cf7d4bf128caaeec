package example.orders;

import org.springframework.context.annotation.Profile;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

/** Correct: the message id and the work commit together. */
@Service
@Profile("right")
class InboxHandler implements OrderHandler {
    private final Shop shop;

    InboxHandler(Shop shop) {
        this.shop = shop;
    }

    @Override
    @Transactional
    public void handle(String messageId, Order order) {
        if (shop.claimMessage(messageId)) {
            shop.placeOrder(order);
        }
    }
}
