# The inbox row and the work commit together, so every order is placed once.
name: right-spring-kafka
broker: {type: kafka, topic: orders}
stores:
  db: {type: postgres}  # Flyway creates the tables at startup
consumer:
  build: make -sC .. spring
  command: java -XX:TieredStopAtLevel=1 -jar target/orders.jar --spring.profiles.active=kafka,right
  env:
    SPRING_KAFKA_BOOTSTRAP_SERVERS: ${broker.url}
    SPRING_DATASOURCE_URL: ${db.jdbc}
    SPRING_DATASOURCE_USERNAME: ${db.user}
    SPRING_DATASOURCE_PASSWORD: ${db.password}
messages:
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 100}}
  - {id: "m-${n}", key: ada, body: {order_id: "o-${n}", account: ada, cents: 250}}
timeout: 60s
