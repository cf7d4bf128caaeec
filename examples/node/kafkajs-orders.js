// Kafka with kafkajs and mysql2: `node kafkajs-orders.js right|wrong`.
//
// Both variants insert the order with INSERT IGNORE, under a unique index, then decrement its stock.
// Faulty: the stock is decremented even when the insert was ignored.
// Correct: it is decremented only when the insert added a row.
import { Kafka } from 'kafkajs';
import mysql from 'mysql2/promise';

/** @typedef {{order_id: string, sku: string}} Order */

const checkInsert = process.argv[2] === 'right';
const pool = mysql.createPool(String(process.env.DATABASE_URL));

/** @param {Order} order */
async function placeOrder({ order_id, sku }) {
  const db = await pool.getConnection();
  try {
    await db.beginTransaction();
    /** @type {[import('mysql2').ResultSetHeader, unknown]} */
    const [insert] = await db.execute('INSERT IGNORE INTO orders (order_id, sku) VALUES (?, ?)', [order_id, sku]);
    if (!checkInsert || insert.affectedRows === 1) {
      await db.execute('UPDATE stock SET units = units - 1 WHERE sku = ?', [sku]);
    }
    await db.commit();
    db.release();
  } catch (error) {
    db.destroy(); // closing the connection rolls back
    throw error;
  }
}

const consumer = new Kafka({ brokers: String(process.env.KAFKA_BROKERS).split(',') }).consumer({ groupId: 'orders' });
// kafkajs retries a message that throws. When its retries are exhausted, exit so that the supervisor restarts the process.
consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || process.exit(1));
await consumer.connect();
await consumer.subscribe({ topics: ['orders'], fromBeginning: true });
await consumer.run({ eachMessage: ({ message }) => placeOrder(JSON.parse(String(message.value))) });
