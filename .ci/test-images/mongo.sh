# shellcheck shell=bash disable=SC2034,SC2154
image=mongo:8.0

fetch() {
	install_conda_package mongodb=8.0
	rm -f "$home/bin/mongos" "$home/bin/mongo"
	add_to_path mongod
}

assemble() {
	add_service_user mongodb 999 /data/db
	create_symlink "$home/bin/mongod" /usr/bin/mongod
	import_image 'ENV HOME=/data/db' 'VOLUME /data/db /data/configdb' 'EXPOSE 27017' \
		'ENTRYPOINT ["docker-entrypoint.sh"]' 'CMD ["mongod"]'
}
