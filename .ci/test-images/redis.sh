# shellcheck shell=bash disable=SC2034,SC2154
image=redis:7.4

fetch() {
	install_conda_package redis-server=7.4
	add_to_path redis-server redis-cli
}

assemble() {
	add_service_user redis 999 /data
	create_symlink "$home/bin/redis-server" /usr/local/bin/redis-server
	create_symlink "$home/bin/redis-cli" /usr/local/bin/redis-cli
	import_image 'VOLUME /data' 'WORKDIR /data' 'EXPOSE 6379' \
		'ENTRYPOINT ["docker-entrypoint.sh"]' 'CMD ["redis-server"]'
}
