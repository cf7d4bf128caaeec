#!/usr/bin/env bash
# Reads the same variables as the script of this name in a Kafka release.
# The physical path is used because the class archives record each jar's path.
home=$(cd -P "$(dirname "$0")/.." && pwd)
jars=$(printf '%s\n' "$home"/libs/*.jar | LC_ALL=C sort | paste -sd:)
# shellcheck disable=SC2086
exec "$home/jre/bin/java" ${KAFKA_HEAP_OPTS:--Xmx256M} $KAFKA_JVM_PERFORMANCE_OPTS $KAFKA_JMX_OPTS \
	$KAFKA_LOG4J_OPTS -cp "$jars" $KAFKA_OPTS "$@"
