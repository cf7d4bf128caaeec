# shellcheck shell=bash disable=SC2034,SC2154
image=postgres:17

fetch() {
	install_conda_package postgresql=17
	add_to_path initdb postgres
}

assemble() {
	add_service_user postgres 999 /var/lib/postgresql
	create_symlink "$home/bin" /usr/lib/postgresql/17/bin
	install -d -m 1777 "$root/var/lib/postgresql/data" "$root/var/run/postgresql"
	import_image "ENV PATH=$system_path:/usr/lib/postgresql/17/bin" 'ENV PG_MAJOR=17 PGDATA=/var/lib/postgresql/data' \
		'VOLUME /var/lib/postgresql/data' 'EXPOSE 5432' \
		'ENTRYPOINT ["docker-entrypoint.sh"]' 'CMD ["postgres"]'
}
