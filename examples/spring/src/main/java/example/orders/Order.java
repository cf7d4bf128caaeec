package example.orders;

import com.fasterxml.jackson.annotation.JsonProperty;

record Order(@JsonProperty("order_id") String orderId, String account, long cents) {}
