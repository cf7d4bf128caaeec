# shellcheck shell=bash disable=SC2034,SC2154
version=4.2.1
image=apache/kafka:$version

fetch() {
	mkdir -p "$home/bin" "$home/config"
	cp "$recipes"/kafka/*.sh "$home/bin"
	cp "$recipes/kafka/server.properties" "$home/config"
	mvn --batch-mode --quiet --file "$recipes/kafka/pom.xml" -Dkafka.version=$version \
		-Dmaven.repo.local="$cache/maven" -DoutputDirectory="$home/libs" dependency:copy-dependencies
	jlink --output "$home/jre" --no-header-files --no-man-pages \
		--add-modules java.se,jdk.management,jdk.unsupported,jdk.crypto.ec
	"$home/jre/bin/java" -Xshare:dump
	archive_classes
}

# The official image ships class-data-sharing archives, which halve a boot.
archive_classes() {
	local config=$home/config/server.properties broker deadline=$((SECONDS + 180))
	cd "$(mktemp -d "$cache/kafka-boot.XXXXXX")" || return
	KAFKA_JVM_PERFORMANCE_OPTS="-XX:TieredStopAtLevel=1 -XX:ArchiveClassesAtExit=$home/storage.jsa" \
		"$home/bin/kafka-storage.sh" format --cluster-id c3RhbmQtaW4tY2x1c3Rlcg --config "$config"
	KAFKA_JVM_PERFORMANCE_OPTS="-XX:TieredStopAtLevel=1 -XX:ArchiveClassesAtExit=$home/kafka.jsa" \
		KAFKA_LOG4J_OPTS=-Dlog4j2.level=INFO "$home/bin/kafka-server-start.sh" "$config" >log 2>&1 &
	broker=$!
	until grep -qs 'Kafka Server started' log; do
		if ! kill -0 $broker || [ $SECONDS -gt $deadline ]; then
			cat log
			kill -KILL $broker
			return 1
		fi
		sleep 0.2
	done
	kill $broker
	wait $broker || [ -s "$home/kafka.jsa" ]
	rm -rf "$PWD"
}

assemble() {
	add_service_user appuser 1000 /home/appuser
	create_symlink "$home" /opt/kafka
	create_symlink "$home/jre" /opt/java/openjdk
	import_image "ENV PATH=/opt/java/openjdk/bin:$system_path" 'ENV JAVA_HOME=/opt/java/openjdk' 'USER appuser' \
		'VOLUME /etc/kafka/secrets /var/lib/kafka/data /mnt/shared/config' 'EXPOSE 9092'
}
