# shellcheck shell=bash disable=SC2034,SC2154
image=mysql:8.4

fetch() {
	install_conda_package mysql-server=8.4
	add_to_path mysqld
}

assemble() {
	add_service_user mysql 999 /var/lib/mysql
	create_symlink "$home/bin/mysqld" /usr/sbin/mysqld
	install -d -m 1777 "$root/var/run/mysqld"
	import_image 'ENV MYSQL_MAJOR=8.4' 'VOLUME /var/lib/mysql' 'EXPOSE 3306 33060' \
		'ENTRYPOINT ["docker-entrypoint.sh"]' 'CMD ["mysqld"]'
}
