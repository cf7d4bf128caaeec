<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="mqdup" tests="14" failures="4" errors="2" skipped="2" time="60.000">
  <testsuite name="orders" tests="9" failures="3" errors="1" skipped="2" time="0.000" timestamp="2027-03-10T12:00:00">
    <testcase name="none" classname="orders" file="orders.yaml" time="0.000"></testcase>
    <testcase name="ack-loss/m-1" classname="orders" file="orders.yaml" time="0.000"></testcase>
    <testcase name="crash/m-1" classname="orders" file="orders.yaml" time="0.000">
      <failure message="different end state in db.orders" type="different">  db.orders  o-1.attempts  expected 1 row, found 2&#xA;&#xA;  If these values do not matter, add this to the scenario:&#xA;    ignore: [db.audit, db.orders.attempts]&#xA;  Reproduce: mqdup run orders.yaml --trial crash/m-1</failure>
    </testcase>
    <testcase name="replay/m-1" classname="orders" file="orders.yaml" time="0.000">
      <failure message="accepted as known: stale value in db.orders" type="stale">  db.orders  id=1  expected 1 row, found 2&#xA;&#xA;  Reproduce: mqdup run orders.yaml --trial replay/m-1</failure>
    </testcase>
    <testcase name="producer-retry/m-1" classname="orders" file="orders.yaml" time="0.000">
      <failure message="stuck: the consumer never finished" type="stuck">  all settled  m-1  expected an ack, found 20 deliveries&#xA;&#xA;  │ duplicate key&#xA;  │ requeueing&#xA;&#xA;  Reproduce: mqdup run orders.yaml --trial producer-retry/m-1</failure>
    </testcase>
    <testcase name="stall/m-1" classname="orders" file="orders.yaml" time="0.000">
      <error message="the fault was not injected" type="inconclusive">  Reproduce: mqdup run orders.yaml --trial stall/m-1</error>
    </testcase>
    <testcase name="leader-failover" classname="orders" file="orders.yaml" time="0.000">
      <skipped message="the queue is not replicated"></skipped>
    </testcase>
    <testcase name="broker-restart/m-1" classname="orders" file="orders.yaml" time="0.000"></testcase>
    <testcase name="shutdown/m-1" classname="orders" file="orders.yaml">
      <skipped message="planned, but not run"></skipped>
    </testcase>
  </testsuite>
  <testsuite name="under load" tests="4" failures="1" errors="0" skipped="0" time="0.000" timestamp="2027-03-10T12:00:00">
    <testcase name="none" classname="under load" file="load test.yaml" time="0.000"></testcase>
    <testcase name="soak" classname="under load" file="load test.yaml" time="0.000">
      <system-out>3 of 3 faults injected&#xA;compared db.orders in full</system-out>
    </testcase>
    <testcase name="threshold/processing_p99" classname="under load" file="load test.yaml">
      <failure message="processing_p99 is 11 ms; the threshold is 10 ms" type="threshold"></failure>
      <system-out>processing_p99 is 11 ms; the threshold is 10 ms</system-out>
    </testcase>
    <testcase name="threshold/max_lag" classname="under load" file="load test.yaml">
      <system-out>max_lag is 1,800; the threshold is 5,000</system-out>
    </testcase>
  </testsuite>
  <testsuite name="broken" tests="1" failures="0" errors="1" skipped="0" time="0.000" timestamp="2027-03-10T12:00:00">
    <testcase name="set-up" classname="broken" file="broken.yaml">
      <error message="the consumer exited with status 1 no such file" type="inconclusive">the consumer exited with status 1&#xA;no such file</error>
    </testcase>
  </testsuite>
</testsuites>
