# shellcheck shell=bash disable=SC1091,SC2034,SC2154
image=debian:bookworm-slim

# Unpacking a few packages takes seconds, where installing a system takes most of a minute.
fetch() {
	local sources=(/etc/apt/sources.list /etc/apt/sources.list.d/debian.sources) source mirrors=()
	for source in "${sources[@]}"; do
		[ ! -s "$source" ] || mirrors+=("$source")
	done
	mkdir "$home"
	mmdebstrap --variant=extract --aptopt='Acquire::Check-Valid-Until "false"' \
		--include=bash,dash,coreutils,findutils,grep,sed,mawk,hostname,libc-bin,libstdc++6,zlib1g \
		"$(. /etc/os-release && echo "$VERSION_CODENAME")" - "${mirrors[@]}" |
		tar -x -C "$home" --exclude='./dev/*' --exclude=./usr/share/{doc,info,locale,man}
	ln -sf mawk "$home/usr/bin/awk"
	install -d -m 1777 "$home/tmp"
	printf '%s\n' root:x:0:0::/root:/bin/bash nobody:x:65534:65534::/nonexistent:/bin/false >"$home/etc/passwd"
	printf '%s\n' root:x:0: nogroup:x:65534: >"$home/etc/group"
}

assemble() {
	import_image 'CMD ["bash"]'
}
