# Two profiles are active: `kafka` or `rabbitmq`, and `right` or `wrong`.
spring:
  main:
    banner-mode: "off"
  kafka:
    consumer:
      group-id: orders
      auto-offset-reset: earliest
---
spring:
  config:
    activate:
      on-profile: kafka
  main:
    web-application-type: none
