# The inbox row and the work commit together, so every order is placed once.
name: right-spring-amqp
broker: {type: rabbitmq, queue: orders}
stores:
  db: {type: postgres}  # Flyway creates the tables at startup
consumer:
  build: make -sC .. spring
  command: java -XX:TieredStopAtLevel=1 -jar target/orders.jar --spring.profiles.active=rabbitmq,right
  env:
    SERVER_ADDRESS: 127.0.0.1
    SERVER_PORT: ${instance.port}
    SPRING_RABBITMQ_ADDRESSES: ${broker.url}
    SPRING_DATASOURCE_URL: ${db.jdbc}
    SPRING_DATASOURCE_USERNAME: ${db.user}
    SPRING_DATASOURCE_PASSWORD: ${db.password}
messages:
  - {id: "m-${n}", body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 60s
