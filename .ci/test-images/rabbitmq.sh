# shellcheck shell=bash disable=SC2034,SC2154
image=rabbitmq:4.2

fetch() {
	install_conda_package rabbitmq-server=4.2.5
	rm -rf "$home"/lib/erlang/lib/*/{src,doc,examples} "$home/lib/perl5"
	add_to_path rabbitmq-server
}

assemble() {
	add_service_user rabbitmq 999 /var/lib/rabbitmq
	create_symlink "$home/lib/rabbitmq" /opt/rabbitmq
	create_symlink "$home/lib/erlang" /opt/erlang
	install -d -m 1777 "$root/etc/rabbitmq/conf.d" "$root/var/log/rabbitmq"
	import_image "ENV PATH=/opt/rabbitmq/sbin:/opt/erlang/bin:$system_path" \
		'ENV HOME=/var/lib/rabbitmq RABBITMQ_DATA_DIR=/var/lib/rabbitmq RABBITMQ_HOME=/opt/rabbitmq LANG=C.UTF-8' \
		'VOLUME /var/lib/rabbitmq' 'EXPOSE 4369 5671 5672 15691 15692 25672' \
		'ENTRYPOINT ["docker-entrypoint.sh"]' 'CMD ["rabbitmq-server"]'
}
