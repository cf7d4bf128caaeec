// RabbitMQ with amqplib, pg and ioredis: `node amqplib-orders.js right|wrong`.
//
// Both variants look up the message id in Redis, do the work, then record the id.
// Faulty: there is no other check, so a crash between the commit and the marker places the order twice.
// Correct: Redis is only a fast path, and an inbox row in the work's transaction rejects duplicates.
import amqp from 'amqplib';
import { Redis } from 'ioredis';
import pg from 'pg';

/** @typedef {{order_id: string, account: string, cents: number}} Order */

const useInbox = process.argv[2] === 'right';
const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
pool.on('error', console.error);
pool.on('connect', (db) => db.on('error', console.error));
const cache = new Redis(String(process.env.REDIS_URL));

/** @param {string} id @param {Order} order */
async function placeOrder(id, { order_id, account, cents }) {
  const db = await pool.connect();
  try {
    await db.query('BEGIN');
    const claim = 'INSERT INTO inbox (message_id) VALUES ($1) ON CONFLICT DO NOTHING';
    if (!useInbox || (await db.query(claim, [id])).rowCount === 1) {
      await db.query('INSERT INTO orders (order_id, account, cents) VALUES ($1, $2, $3)', [order_id, account, cents]);
      await db.query('UPDATE accounts SET balance = balance + $2 WHERE name = $1', [account, cents]);
    }
    await db.query('COMMIT');
    db.release();
  } catch (error) {
    db.release(true); // closing the connection rolls back
    throw error;
  }
}

/** @param {string} id @param {Order} order */
async function handleMessage(id, order) {
  if (await cache.exists(`done:${id}`)) return;
  await placeOrder(id, order);
  await cache.set(`done:${id}`, 1, 'EX', 86400);
}

// Losing the broker connection terminates the process, and its supervisor restarts it.
const broker = await amqp.connect(String(process.env.AMQP_URL));
const channel = await broker.createChannel();
channel.on('close', () => process.exit(1));
await channel.assertQueue('orders', { durable: true });
await channel.prefetch(10);
await channel.consume('orders', async (message) => {
  if (!message) process.exit(1); // the broker cancelled this consumer
  try {
    await handleMessage(message.properties.messageId, JSON.parse(message.content.toString()));
    channel.ack(message);
  } catch (error) {
    console.error(error);
    setTimeout(() => channel.nack(message), 100);
  }
});
