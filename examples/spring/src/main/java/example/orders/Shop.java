package example.orders;

import java.time.LocalDateTime;
import java.util.UUID;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.stereotype.Repository;

@Repository
class Shop {
    private final JdbcClient db;

    Shop(JdbcClient db) {
        this.db = db;
    }

    /** Inserts messageId and returns whether it is new. Blocks while another transaction is inserting the same id. */
    boolean claimMessage(String messageId) {
        return db.sql("INSERT INTO processed_messages (message_id) VALUES (?) ON CONFLICT DO NOTHING")
                .param(messageId)
                .update() == 1;
    }

    boolean hasOrder(Order order) {
        return db.sql("SELECT EXISTS (SELECT 1 FROM orders WHERE order_id = ?)")
                .param(order.orderId())
                .query(Boolean.class)
                .single();
    }

    void placeOrder(Order order) {
        db.sql("INSERT INTO orders (reference, order_id, account, cents, placed_at) VALUES (?, ?, ?, ?, ?)")
                .params(UUID.randomUUID(), order.orderId(), order.account(), order.cents(), LocalDateTime.now())
                .update();
        db.sql("""
                INSERT INTO accounts (name, balance) VALUES (?, ?)
                ON CONFLICT (name) DO UPDATE SET balance = accounts.balance + excluded.balance""")
                .params(order.account(), order.cents())
                .update();
    }
}
